"""Checks on physical instructions and on results, which share no code with the optimizer."""
