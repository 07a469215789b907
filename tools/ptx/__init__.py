"""Holds the emulator's arithmetic against the PTX manual. See docs/internals/values.md."""
