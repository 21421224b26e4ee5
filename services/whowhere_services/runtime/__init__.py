"""Provides what every service needs to run: the gRPC server, access control, limits, metrics and models."""
