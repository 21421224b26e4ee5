"""The command line, recordings and the simulator."""
