"""Fetching weights and building ONNX files. This needs the `models` extra, and no service imports it."""
