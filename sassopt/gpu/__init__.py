"""Runs launches on a real GPU. Only a child process touches the driver; see `device`."""
