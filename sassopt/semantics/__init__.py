"""What each lane-local instruction computes, for the emulator and for folding."""
