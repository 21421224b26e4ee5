"""Trains the default appearance descriptor. This needs the `train` extra, and no service imports it."""
