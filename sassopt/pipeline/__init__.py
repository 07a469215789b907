"""What the commands do, with no terminal: load, optimize, judge and compare."""
