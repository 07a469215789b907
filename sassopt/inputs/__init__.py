"""Config, launch and profile files, read into plain values; and the writing of any file."""
