"""Specializes code for values that are often zero across a warp. See docs/internals/azp.md.

After Stephenson and Rangan's AZP. A binary has its loads already mixed, so the work here is code
motion first: only the ops that fold or die are versioned, and the rest move out of their way.

Soundness rests on the lane. One that takes the fast path holds a zero, whatever the profile said.
The vote polls the active lanes and they all branch the same way, so no divergence is added.
"""
