"""Feeds damaged files of every format to the commands. See __main__.py."""
