"""Listings: binaries as text, and back. docs/formats.md describes them."""
