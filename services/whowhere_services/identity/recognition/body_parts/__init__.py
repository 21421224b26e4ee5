"""Implements the default appearance descriptor, which describes five parts of the body."""
