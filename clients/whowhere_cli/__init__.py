"""The `whowhere` command. Each file in `commands` defines one command."""
