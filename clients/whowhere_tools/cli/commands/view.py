"""The command that serves the live view."""
