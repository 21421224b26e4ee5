"""Sensor geometry, timing and checks, which the services and the tools share. Nothing here does I/O."""
