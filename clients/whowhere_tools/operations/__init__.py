"""Starts services on this machine, connects to running ones, and manages access to them."""
