"""The command line: arguments in, an exit status out."""

import argparse
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from sassopt import __version__
from sassopt.cli import code, compare, hot, patch, runs, stats, verify
from sassopt.cli.output import BAD_INPUT, FINDING, complain
from sassopt.errors import Fault, InputError, Unsupported
from sassopt.inputs.latencies import supplied_latencies
from sassopt.pipeline.devices import DEVICES

_INTERRUPTED, _PIPE_CLOSED = 130, 141


def _ordinal(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text} is not a number from 1 up")
    return int(text)


_ARGUMENTS: Mapping[str, Mapping[str, Any]] = {
    "input": {"metavar": "IN", "type": Path, "help": "a cubin, fatbin, host or toy128 file"},
    "listing": {"metavar": "LISTING", "type": Path, "help": "text as `dis` prints it"},
    "first": {"metavar": "A", "type": Path, "help": "the original binary"},
    "second": {"metavar": "B", "type": Path, "help": "the binary to hold against it"},
    "before": {"metavar": "BEFORE", "type": Path, "help": "a binary, or a folder of them"},
    "after": {"metavar": "AFTER", "type": Path, "help": "the same, after a change"},
    "-o --output": {"metavar": "FILE", "type": Path, "help": "where to write the result"},
    "--out": {"metavar": "DIR", "type": Path, "help": "write each buffer to DIR/NAME.npy"},
    "--report": {"metavar": "FILE.html", "type": Path, "help": "also write a page to look at"},
    "--into": {"metavar": "IN", "type": Path, "help": "the binary that supplies the rest"},
    "--config": {"metavar": "FILE", "type": Path, "help": "the functions, ranges and settings"},
    "--launch": {
        "metavar": "FILE",
        "type": Path,
        "action": "append",
        "default": [],
        "help": "a kernel's grid and arguments",
    },
    "--profile": {
        "metavar": "FILE",
        "type": Path,
        "action": "append",
        "help": "what `sassopt profile` wrote; several add up",
    },
    "--fast-math": {
        "action": "store_true",
        "help": "allow x * 0 -> 0 and reassociation, at the cost of NaNs, zeros' signs and ulps",
    },
    "--passes": {"metavar": "A,B", "help": "azp, algebra, selects, schedule, stalls, or none"},
    "--drop-capsules": {
        "action": "store_true",
        "help": "from sm_100, allow code to move; unconfirmed on a GPU (see docs/containers.md)",
    },
    "-j --jobs": {"metavar": "N", "type": _ordinal, "default": 1, "help": "work in N processes"},
    "--latencies": {"metavar": "FILE", "type": Path, "help": "changes to the latency tables"},
    "--plain": {"action": "store_true", "help": "print cuobjdump's text, with no control words"},
    "--sample-blocks": {
        "metavar": "N",
        "type": _ordinal,
        "help": "time or profile only N blocks, spread over the grid",
    },
    "--values-only": {"action": "store_true", "help": "count no cycles, which is faster"},
    "--device": {"choices": DEVICES, "default": DEVICES[0], "help": "where to run"},
    "--arch": {"metavar": "TARGET", "type": str.lower, "help": "only code for this target"},
    "--kernel": {"metavar": "NAME", "help": "only this function; may be demangled, or have *"},
    "--copy": {"metavar": "N", "type": _ordinal, "help": "only the Nth of one name and target"},
    "--json": {"action": "store_true", "help": "print one JSON object and nothing else"},
}
_TIMED = ("patch", "asm", "check", "stats", "run", "verify")  # those that take --latencies
_NARROW = ("--arch", "--kernel", "--copy")
# Each command's function, summary and arguments. One that ends in ! is required.
_COMMANDS: Mapping[str, tuple[Callable[[argparse.Namespace], int], str, Sequence[str]]] = {
    "patch": (
        patch.patch,
        "optimize a binary, check the result, and write it (by default as NAME.opt.EXT)",
        ("input", "--config", "-o --output", "--launch", "--profile", "--fast-math", "--passes",
         "--drop-capsules", "-j --jobs", "--device", "--report", *_NARROW, "--json"),
    ),
    "dis": (code.dis, "print the code, with control words", ("input", "--plain", *_NARROW)),
    "asm": (
        code.asm,
        "assemble a listing",
        ("listing", "--into", "-o --output!", "--drop-capsules", *_NARROW),
    ),
    "check": (code.check, "find data and scoreboard hazards", ("input", *_NARROW, "--json")),
    "hot": (hot.hot, "print a config of the hot loops", ("input", "--launch", *_NARROW)),
    "stats": (stats.stats, "print latency statistics", ("input", "--config", *_NARROW, "--json")),
    "run": (
        runs.run,
        "run one launch, in the emulator or on a GPU",
        ("input", "--launch!", "--out", "--values-only", "--sample-blocks", "--device", *_NARROW,
         "--json"),
    ),
    "profile": (
        runs.profile,
        "record block counts, and how often each value is zero across a warp",
        ("input", "--launch!", "-o --output!", "--sample-blocks", "--device", *_NARROW, "--json"),
    ),
    "verify": (
        verify.verify,
        "show that B computes what A does and has no hazard",
        ("first", "second", "--launch", "--fast-math", "--device", *_NARROW, "--json"),
    ),
    "compare": (
        compare.compare,
        "total the instructions, cycles, registers and occupancy of two files or folders",
        ("before", "after", *_NARROW, "--json"),
    ),
}  # fmt: skip


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "sassopt",
        description="Takes a compiled NVIDIA GPU binary and gives back a faster one.",
        epilog="The exit status is 0 for success, 1 for a finding, and 2 for bad input.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"sassopt {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, (function, summary, arguments) in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        command.set_defaults(function=function)
        for argument in (*arguments, *["--latencies"] * (name in _TIMED)):
            key = argument.removesuffix("!")
            settings = {**_ARGUMENTS[key], **({"required": True} if key != argument else {})}
            if (name, key) == ("profile", "--launch"):
                settings |= {"action": "extend", "nargs": "+"}
            command.add_argument(*key.split(), **settings)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        with supplied_latencies(getattr(options, "latencies", None)):
            status: int = options.function(options)
        sys.stdout.flush()
    except Fault as fault:
        complain(f"fault: {fault}")
        return FINDING
    except (InputError, Unsupported) as error:
        complain(f"error: {error}")
        return BAD_INPUT
    except BrokenPipeError:
        # Python would otherwise try to flush again at exit, and print that error.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED
    except (OSError, MemoryError) as error:
        complain(f"error: {error or 'out of memory'}")
        return BAD_INPUT
    except KeyboardInterrupt:
        return _INTERRUPTED
    return status
