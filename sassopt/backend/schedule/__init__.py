"""Reorders, renames and retimes code, a window at a time. See docs/internals/scheduling.md.

It is list scheduling after Gibbons and Muchnick, but several orders compete with the compiler's
own, which stays unless one beats it on every measure.
"""
