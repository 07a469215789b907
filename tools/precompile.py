"""Has Numba compile the hot loops now, by patching the sample.

In a fresh checkout, each process first runs them as plain Python for about ten seconds, and two
test workers may then compile the same loop side by side.
"""

import sassopt
from sassopt.backend.schedule import timetables
from sassopt.emulator.timing import timer
from tools import ROOT

if __name__ == "__main__":
    timetables.ALLOWANCE.plain = timer.ALLOWANCE.plain = 0
    sassopt.patch(ROOT / "samples/kernel.bin", ROOT / "samples/launch.toml", passes=["schedule"])
