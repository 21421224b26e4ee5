"""The papers' descriptor and classifiers, for comparison with the default."""
