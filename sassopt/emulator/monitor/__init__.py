"""Finds hazards on the path that each lane really takes, with the guards that really held.

Time is the worst case: the sum of the stall counts, and other results land only at their waits.
"""
