"""Trains and evaluates the models, offline. No service imports this package."""
