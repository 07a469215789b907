"""Which lanes run next: branches, calls, convergence and barriers."""
