"""Readers of the labelled data that the models are trained and scored on."""
