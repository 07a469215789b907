"""Counts the cycles of a run, by replaying each warp's path on a model of one SM.

`replay` and `caches` are written in the part of Python that Numba compiles. `timer` says when.
"""
