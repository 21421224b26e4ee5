"""Defines the `whowhere` command. `app.py` lists its subcommands, and `commands/` has a file for each."""
