"""Listings: binaries as text, and back. docs/guide/formats.md describes them."""
