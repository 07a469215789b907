"""Data for sassopt: instruction forms, latencies and machine parameters."""
