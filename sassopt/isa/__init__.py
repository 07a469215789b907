"""A word to an instruction to text, and back; operand roles and latencies."""
