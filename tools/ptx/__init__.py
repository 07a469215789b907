"""Holds the emulator's arithmetic against the PTX manual. See docs/internals/arithmetic.md."""
