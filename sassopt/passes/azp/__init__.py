"""Specialization for values that are often zero across a warp (Stephenson and Rangan, 2020)."""
