"""Reorders, renames and retimes physical code, a window at a time. docs/scheduling.md explains.

It is list scheduling after Gibbons and Muchnick, but several orders compete with the compiler's
own, which stays unless one beats it on every measure.
"""
