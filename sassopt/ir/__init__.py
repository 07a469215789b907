"""Control flow, SSA, dependences and the static cost model."""
