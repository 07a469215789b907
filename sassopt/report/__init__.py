"""The HTML page of `patch --report`. Python gathers the data, and `assets/` draws it."""
