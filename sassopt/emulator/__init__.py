"""Runs a launch: values first, then time, replayed from each warp's trace."""
