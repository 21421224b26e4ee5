"""Scoring the methods on labelled crops. The service never imports it."""
