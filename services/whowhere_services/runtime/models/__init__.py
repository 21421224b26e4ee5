"""Fetches, builds and loads the neural networks that the services run."""
