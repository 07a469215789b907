"""Constant folding, identities, reassociation, copy propagation and dead-code removal."""
