"""Evidence from a real GPU. Each module is one section of the report."""
