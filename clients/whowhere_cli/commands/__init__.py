"""Holds one file for each command, with the command's options and a short body.

Each body imports what it needs when it runs. That keeps `--help` quick, and lets `serve` and
`models fetch` run where only one service's extra is installed.
"""
