"""Fitting the network. No service imports this; all but `labelled` and `scoring` need torch."""
