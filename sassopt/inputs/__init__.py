"""Config, launch and profile files, read into plain values."""
