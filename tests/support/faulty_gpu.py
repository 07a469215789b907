"""The product's stand-in for the driver, as a small GPU that can be made to fail.

No time from it is a measurement. Its settings:

    sm      the GPU's target, as a number; 0 for no GPU
    noise   the spread of its times, as a share of them
    quirk   what happens to any cubin beside the first: refuse, differ, flake (differ in every
            second run), hang or crash; or vary, where the first flakes too; or no_ptx, where
            the driver has no PTX compiler
    log     a file that gets a line for each launch
"""

import math
import random
from collections import Counter
from pathlib import Path

from sassopt.inputs.arguments import Argument
from sassopt.programs.stand_in.calls import FUNCTIONS
from sassopt.programs.stand_in.memory import Storage
from sassopt.programs.stand_in.modules import Module, kernel_of
from sassopt.programs.stand_in.state import Card, Error, Refusal, require

_JIT_COMPILER_NOT_FOUND = 221
_MOST_REMEMBERED = 16 << 20  # bytes of a launch's memory. To copy more takes longer than a run
_READER = 0x7EAD  # the handle of the one PTX module that sassopt loads, which only reads memory


class FaultyCard(Card):
    def __init__(self, settings, launches):
        """Each launch adds its kernel's name and its cubin to `launches`."""
        super().__init__(print, settings.get("sm", 90), 1, 4096, 1 << 32, 1e5, False)
        self.settings, self.launches = settings, launches
        self.first, self.hangs = None, False
        self.noise, self.runs, self.outcomes = random.Random(0), Counter(), {}

    def quirk(self, cubin):
        quirk = self.settings.get("quirk")
        return "flake" if quirk == "vary" else cubin != self.first and quirk

    def note(self, event):
        if "log" in self.settings:
            with Path(self.settings["log"]).open("a") as log:
                print(event, file=log)

    def accept(self, cubin):
        if not any(isinstance(thing, Module) for thing in self.handles.values()):
            self.first = cubin
        require(self.quirk(cubin) != "refuse", Error.INVALID_IMAGE)

    def wait(self):
        if self.hangs:
            self.process.call("pause")
        super().wait()

    def execute(self, cubin, launch, run):
        self.note("launch")
        self.launches.append((kernel_of(self, launch.handle).function.name, cubin))
        self.runs[cubin] += 1
        self.hangs, quirk = self.quirk(cubin) == "hang", self.quirk(cubin)
        if quirk == "crash":
            self.process.call("_exit", 7)
        cycles = self.repeated(launch, run)
        self.clock += cycles * self.noise.lognormvariate(0, self.settings.get("noise", 0.002))
        if quirk == "differ" or (quirk == "flake" and not self.runs[cubin] % 2):
            for value in launch.values:
                if allocation := self.allocations.get(int.from_bytes(value, "little")):
                    allocation.content += 1

    def repeated(self, launch, run):
        """Timed runs repeat, if their inputs were restored."""
        arrays = [own.content for own in self.allocations.values() if own.content is not None]
        arrays += [thing.value for thing in self.handles.values() if isinstance(thing, Argument)]
        if sum(array.nbytes for array in arrays) > _MOST_REMEMBERED:
            return run()
        key = launch, self.is_timing, *(array.tobytes() for array in arrays)
        if key not in self.outcomes:
            self.outcomes[key] = run(), [array.copy() for array in arrays]
        cycles, contents = self.outcomes[key]
        for array, content in zip(arrays, contents, strict=True):
            array[...] = content
        return cycles


def _load(body, card, address):
    if card.process.read(address, 4) != b"\n.ve":
        return body(card, address)
    if card.settings.get("quirk") == "no_ptx":
        raise Refusal(_JIT_COMPILER_NOT_FOUND)
    return _READER


def _pass_over(body, card, handle, *rest):
    return _READER if handle == _READER else body(card, handle, *rest)


def _launch(body, card, handle, *rest):
    if handle != _READER:
        return body(card, handle, *rest)
    address, size = (
        card.process.unpacked("Q", at)[0] for at in card.process.unpacked("2Q", rest[8])
    )
    require(math.prod(rest[:6]) * 32 >= len(Storage(card).read(address, size)))
    return card.note(f"read {size}")


def take_the_reader(monkeypatch):
    """The stand-in compiles no PTX, so these calls pretend to."""
    for symbol, wrapper in (
        ("cuModuleLoadData", _load),
        ("cuModuleGetFunction", _pass_over),
        ("cuModuleUnload", _pass_over),
        ("cuLaunchKernel", _launch),
    ):

        def wrapped(card, *arguments, body=FUNCTIONS[symbol].body, wrapper=wrapper):
            is_ours = isinstance(card, FaultyCard)
            return wrapper(body, card, *arguments) if is_ours else body(card, *arguments)

        monkeypatch.setitem(FUNCTIONS, symbol, FUNCTIONS[symbol]._replace(body=wrapped))
