"""Optimizations: SSA in, SSA out."""
