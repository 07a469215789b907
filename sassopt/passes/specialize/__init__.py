"""Specializes a kernel for its launches' arguments and sizes. See docs/internals/specialize.md.

Those are the same in every thread, so a test of them splits no warp and no block. The clone behind
the test may therefore hold barriers, shuffles and uniform registers. It is bit-exact.
"""
