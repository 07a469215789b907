"""Sets the model's memory against published curves: see published.toml.

python -m benchmarks.curves [CARD...] [--curves stream l2_stream latency small] [--points]

The kernels are ours, written to the benchmarks' descriptions. The machine tables were matched to
`init`, `read` and `scale` in `stream` on the first four cards, and to the plateaus of `latency`.
"""

import argparse
import statistics
import tomllib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.workloads import launch_of
from sassopt.binary.load import load_module
from sassopt.driver.program import run_launch
from sassopt.emulator.run import Wanted
from sassopt.emulator.timing.coalescing import LINE_SECTORS
from sassopt.emulator.timing.paths import Trace
from sassopt.emulator.timing.residency import ORIGIN_BITS
from sassopt.emulator.timing.timer import Batches
from sassopt.isa.cards import Card, card_named
from tools.nvidia import compile_cubin

PUBLISHED = tomllib.loads(Path(__file__).with_name("published.toml").read_text())
TOLERANCE = 0.15
KERNELS = {  # each one's statement, and the arrays that it streams
    "init": ("a[i] = 0.5", 1),
    "read": ("double x = b[i]; if (never || x == 77.0) a[i] = x + spare[i]", 1),
    "scale": ("a[i] = b[i] * 1.5", 2),
    "triad": ("a[i] = b[i] * c[i] + d[i]", 4),
    "3pt": ("a[i] = 0.5 * b[i] - b[i + 1] + 0.5 * b[i + 2]", 2),
    "5pt": ("a[i] = 0.25 * b[i] + 0.25 * b[i + 1] - b[i + 2] + 0.5 * b[i + 3] + 0.5 * b[i + 4]", 2),
}
_STREAM = """
using In = const double* __restrict__;
extern "C" __global__ void k(double* a, In b, In c, In d, size_t count, bool never) {{
    extern __shared__ double spare[];
    int i = (blockIdx.x * blockDim.x + threadIdx.x){};
    if (i >= count) return;
    if (never) spare[threadIdx.x] = b[threadIdx.x];
    {};
    if (never) a[i] = spare[i];
}}"""
_WRAP = " % 122849"  # as gpu-l2-stream does, to stay in L2. Its instructions take time too
_UNROLL = 32
_CHASE = f"""
extern "C" __global__ void k(long long* cell, int trips) {{
    long long p = *cell = (long long)cell;
#pragma unroll 1
    for (int trip = 0; trip < trips; trip++) {{
#pragma unroll
        for (int n = 0; n < {_UNROLL}; n++) asm volatile("ld.global.u64 %0, [%0];" : "+l"(p));
    }}
    *cell = p;
}}"""


class Point(NamedTuple):
    curve: str
    place: str
    published: float
    emulated: float

    @property
    def error(self) -> float:
        return self.emulated / self.published - 1


def _function(source: str, card: Card):
    return load_module(compile_cubin(source, card.target)).functions[0]


def _microseconds(
    card: Card, kernel: str, count: int, threads: int, warm: bool, wrap: str = ""
) -> float:
    args = {name: np.zeros(count + 4) for name in "abcd"}
    args |= {"count": np.uint64(count), "never": np.uint8(0)}
    launch = launch_of("k", {"grid": -(-count // threads), "block": threads, "args": args})
    launch = replace(launch, in_l2=tuple("abcd" if kernel == "triad" else "ab") if warm else ())
    function = _function(_STREAM.format(wrap, KERNELS[kernel][0]), card)
    time = run_launch(function, launch, Wanted(card=card)).time
    return time.microseconds - card.machine.event_microseconds  # those launches run back to back


def bandwidth(card: Card, kernel: str, threads: int, resident: int, warm: bool = False) -> float:
    """In GB/s. One SM with its share of the card stands for all. A slope leaves out the start."""
    sms = card.multiprocessors
    machine = replace(
        card.machine, max_blocks=resident, block_nanoseconds=card.machine.block_nanoseconds * sms
    )
    if warm:  # all SMs have read it many times, so both halves of L2 have it
        machine = replace(machine, latency={**machine.latency, "far_l2": machine.latency["l2"]})
    one = card._replace(
        multiprocessors=1, dram_gigabytes=card.dram_gigabytes / sms, machine=machine
    )
    wrap = _WRAP if warm else ""
    short, long = (_microseconds(one, kernel, n * threads, threads, warm, wrap) for n in (8, 48))
    return sms * 40 * threads * 8 * KERNELS[kernel][1] / (long - short) / 1000


def latency(card: Card, kibibytes: int) -> float:
    """The cycles of a step in a chase through all lines of a buffer, in a random order.

    The emulator would take minutes to compute a million steps of one warp, so this computes a few,
    and then replays the loop on the addresses that the long chase has.
    """
    args = {"cell": np.zeros(1, np.int64), "trips": np.int32(2)}
    launch = launch_of("k", {"grid": 1, "block": 1, "args": args})
    timer = run_launch(_function(_CHASE, card), launch, Wanted(card=card, timer=True)).timer
    timer.seat = timer.seat._replace(global_bytes=1024 * kibibytes)
    known = timer.whole.trace
    loop = np.argmax(known.stops - known.starts)
    lines = np.random.default_rng(0).permutation(kibibytes * 8 // _UNROLL * _UNROLL)

    def cycles(rounds: int) -> int:
        steps, trips = rounds * len(lines), rounds * len(lines) // _UNROLL
        runs = [0, trips], known.starts[[loop] * trips], known.stops[[loop] * trips]
        accesses = [0, steps], np.ones(steps), np.arange(steps), np.ones(steps)
        columns = *runs, *accesses, np.tile(LINE_SECTORS * lines << ORIGIN_BITS, rounds)
        trace = Trace(*(np.asarray(column, np.int32) for column in columns))
        return timer.again(timer.steps, Batches(trace, 0, steps))

    first = 1 if kibibytes > 4096 else 2  # the last miss of a short round would count
    return (cycles(first + 1) - cycles(first)) / len(lines)


def points(name: str, curve: str) -> Iterator[Point]:
    card = card_named(name)
    for size, *figures in PUBLISHED[name].get(curve, ()):
        if curve == "latency":
            yield Point(curve, f"{size} KiB", figures[0], latency(card, size))
        elif curve == "small":
            for threads, figure in zip((32, 256), figures, strict=True):
                time = _microseconds(card, "scale", size, threads, warm=True)
                yield Point(f"small, {threads} threads", str(size), figure, 16 * size / time / 1000)
        else:
            for kernel, figure in zip(KERNELS, figures[1:], strict=False):
                found = bandwidth(card, kernel, size, figures[0], warm=curve == "l2_stream")
                yield Point(f"{curve}, {kernel}", f"{figures[0]}x{size}", figure, found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cards", nargs="*", default=list(PUBLISHED))
    parser.add_argument("--curves", nargs="+", default=["stream", "l2_stream", "latency", "small"])
    parser.add_argument("--points", action="store_true", help="print each point's error")
    options = parser.parse_args()
    print(
        f"| card | curve | within {TOLERANCE:.0%} | median error | worst |\n|---|---|--:|--:|--:|"
    )
    for name in options.cards:
        found = [point for curve in options.curves for point in points(name, curve)]
        for curve in dict.fromkeys(point.curve for point in found):
            own = [point for point in found if point.curve == curve]
            sizes, worst = [abs(p.error) for p in own], max(own, key=lambda p: abs(p.error))
            near = f"{sum(size <= TOLERANCE for size in sizes)} of {len(own)}"
            cells = near, f"{statistics.median(sizes):.1%}", f"{worst.error:+.0%} at {worst.place}"
            each = [" ".join(f"{p.error:+.0%}" for p in own)] if options.points else []
            print("|", " | ".join((name, curve, *cells, *each)), "|", flush=True)


if __name__ == "__main__":
    main()
