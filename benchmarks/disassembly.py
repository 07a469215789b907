"""The CPU time of `sassopt dis` against `cuobjdump -sass`, start-up included.

python -m benchmarks.disassembly LIBRARY TARGET
"""

import argparse
import resource
import subprocess
import sys

from tools.nvidia import packaged


def timed(*command: object) -> tuple[float, bytes]:
    def spent() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    start = spent()
    output = subprocess.run(list(map(str, command)), check=True, capture_output=True).stdout
    return spent() - start, output


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library")
    parser.add_argument("target")
    options = parser.parse_args()
    cuobjdump = packaged("nvidia-cuda-cuobjdump", "bin/cuobjdump")
    theirs, _ = timed(cuobjdump, "-sass", "-arch", options.target, options.library)
    print(f"cuobjdump -sass: {theirs:.1f} s")
    command = sys.executable, "-m", "sassopt", "dis", options.library, "--arch", options.target
    for flags in (["--plain"], []):
        ours, text = timed(*command, *flags)
        size = f"{text.count(b' ;'):,} instructions"
        print(f"dis {' '.join(flags)}: {ours:.1f} s ({ours / theirs:.0%}) for {size}")


if __name__ == "__main__":
    main()
