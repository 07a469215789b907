"""Workloads with NumPy references, and the sweeps and timings that are too long for tests."""
