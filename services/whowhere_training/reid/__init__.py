"""Fitting the default descriptor. This needs the `train` extra, and the service never imports it."""
