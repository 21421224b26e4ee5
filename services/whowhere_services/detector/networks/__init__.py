"""The neural networks that find people in one image."""
