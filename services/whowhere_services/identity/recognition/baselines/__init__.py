"""Implements Cielniak and Duckett's descriptor and classifiers, for comparison with the default."""
