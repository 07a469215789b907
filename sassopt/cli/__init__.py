"""Arguments, terminal output and JSON."""
