"""Serves Susperregi et al.'s multiclassifier, which says whether somebody is in view.

It needs no scikit-learn. `whowhere_training.multiclassifier` trains its models.
"""
