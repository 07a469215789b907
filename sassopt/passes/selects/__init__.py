"""Masked-select elimination: a merge goes if no lane outside its mask reads the result."""
