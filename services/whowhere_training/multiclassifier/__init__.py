"""Fits the multiclassifier. The service imports nothing from here."""
