"""Each module here is one section of the benchmark. Its `measure(folder)` yields tables."""
