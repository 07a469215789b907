"""Tensor cores, and the layouts of their matrices."""
