"""The commands, their flags and their help. It imports nothing heavy, so help is quick."""

import argparse
import os
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from sassopt import __version__
from sassopt.errors import InputError, suggestion
from sassopt.programs.sizes import parse_size


def _ordinal(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text} is not a number from 1 up")
    return int(text)


def _name(text: str) -> str:
    """An empty one is a shell variable that was never set."""
    if not text.strip():
        raise argparse.ArgumentTypeError("the name is empty")
    return text


def _target(text: str) -> str:
    return _name(text).lower()


def _size(text: str) -> int:
    if not (size := parse_size(text)):
        raise argparse.ArgumentTypeError(f"{text} is not a size, such as 500M or 4G")
    return size


def _folder(text: str) -> Path:
    return Path(_name(text))


def _file(text: str) -> Path:
    if not text or text.endswith(("/", os.sep)):
        raise argparse.ArgumentTypeError(f"'{text}' is not the name of a file")
    return Path(text)


_ARGUMENTS: Mapping[str, Mapping[str, Any]] = {
    "input": {"metavar": "IN", "type": Path, "help": "a cubin, fatbin, host or toy128 file"},
    "listing": {"metavar": "LISTING", "type": Path, "help": "text as `dis` prints it"},
    "first": {"metavar": "A", "type": Path, "help": "the original binary"},
    "second": {"metavar": "B", "type": Path, "help": "the binary to hold against it"},
    "before": {"metavar": "BEFORE", "type": Path, "help": "a binary, or a folder of them"},
    "after": {"metavar": "AFTER", "type": Path, "help": "the same, after a change"},
    "-o --output": {"metavar": "FILE", "type": _file, "help": "where to write the result"},
    "--out": {"metavar": "DIR", "type": Path, "help": "write each buffer to DIR/NAME.npy"},
    "--report": {"metavar": "FILE.html", "type": _file, "help": "also write a page to look at"},
    "--into": {"metavar": "IN", "type": Path, "help": "the binary that supplies the rest"},
    "--config": {"metavar": "FILE", "type": Path, "help": "the functions, ranges and settings"},
    "--launch": {
        "metavar": "FILE",
        "type": Path,
        "action": "append",
        "default": [],
        "help": "a TOML file with a kernel's grid and arguments",
    },
    "--profile": {
        "metavar": "FILE",
        "type": Path,
        "action": "append",
        "help": "what `sassopt profile` wrote; several add up",
    },
    "--fast-math": {
        "action": "store_true",
        "help": "allow x * 0 -> 0 and x + 0 -> x: x must be finite, and a zero may lose its sign",
    },
    "--reassociate": {
        "action": "store_true",
        "help": "allow (x * 3) * 5 -> x * 15 and the like, which round otherwise",
    },
    "--passes": {
        "metavar": "A,B",
        "help": "azp, specialize, algebra, selects, schedule, stalls, or none",
    },
    "--dump-after": {"metavar": "PASS", "help": "print the IR as it is after this pass"},
    "--drop-capsules": {
        "action": "store_true",
        "help": "allow changes from sm_100; unconfirmed on a GPU (docs/internals/containers.md)",
    },
    "-j --jobs": {
        "metavar": "N",
        "type": _ordinal,
        "help": "work in N processes (default: 1, or all cores for a recording)",
    },
    "--latencies": {"metavar": "FILE", "type": Path, "help": "changes to the latency tables"},
    "--plain": {"action": "store_true", "help": "print cuobjdump's text, with no control words"},
    "--sample-blocks": {
        "metavar": "N",
        "type": _ordinal,
        "help": "time or profile only N blocks, spread over the grid",
    },
    "--card": {
        "metavar": "NAME",
        "type": _target,
        "help": "estimate the time on a GPU, such as h100",
    },
    "--advise": {
        "action": "store_true",
        "help": "also time changes to the source, which takes as long as `patch`",
    },
    "--values-only": {"action": "store_true", "help": "count no cycles, which is faster"},
    "--device": {"choices": ("emulator", "gpu"), "default": "emulator", "help": "where to run"},
    "--arch": {
        "metavar": "TARGET",
        "type": _target,
        "help": "only code for this target, such as sm_90",
    },
    "--kernel": {
        "metavar": "NAME",
        "type": _name,
        "help": "only this function, as in blur<3> or 'bl*'",
    },
    "--copy": {"metavar": "N", "type": _ordinal, "help": "only the Nth of one name and target"},
    "recording": {"metavar": "DIR", "type": _folder, "help": "what `record` and `patch` wrote"},
    "--budget": {
        "metavar": "SIZE",
        "type": _size,
        "default": "1G",
        "help": "the most that the recording may take, such as 500M (default: 1G)",
    },
    "-q --quiet": {"action": "store_true", "help": "do not say how many launches took a variant"},
    "--all": {"action": "store_true", "help": "print everything, and not just one screen"},
    "--json": {"action": "store_true", "help": "print one JSON object and nothing else"},
}
_TIMED = ("patch", "asm", "check", "stats", "run", "verify")  # those that take --latencies
PROGRAM_COMMANDS = ("record", "exec")  # a program follows their own arguments, behind `--`
_DIFFERENCES: Mapping[tuple[str, str], Mapping[str, Any]] = {
    ("patch", "input"): {"help": "a cubin, fatbin, host or toy128 file, or a recording"},
    ("record", "-o --output"): {
        "metavar": "DIR",
        "type": _folder,
        "dest": "recording",
        "help": "the folder for the recording",
    },
    **{(name, "--device"): {"default": "gpu"} for name in PROGRAM_COMMANDS},
}
_NARROW = ("--arch", "--kernel", "--copy")


class Command(NamedTuple):
    """Its module in this package, and the function there, have its name."""

    doing: str  # on the progress line, which is not drawn if this is empty
    summary: str
    arguments: Sequence[str]  # one that ends in ! is required
    examples: Sequence[str]


COMMANDS: Mapping[str, Command] = {
    "patch": Command(
        "patching",
        "optimize a binary, check the result, and write it (by default as NAME.opt.EXT)",
        ("input", "--config", "-o --output", "--launch", "--profile", "--fast-math",
         "--reassociate", "--passes", "--dump-after", "--drop-capsules", "-j --jobs", "--device",
         "--report", *_NARROW, "--all", "--json"),
        ("kernel.cubin --launch launch.toml --fast-math --report kernel.html",
         "libblur.so --arch sm_90 -j 8 -o libblur.fast.so", "run --device gpu"),
    ),
    "record": Command(
        "", "run a program, count and time its launches, and keep typical ones for `patch`",
        ("-o --output!", "--device", "--budget"),
        ("-o run -- python infer.py", "-o run --device emulator --budget 4G -- ./render scene.obj"),
    ),
    "exec": Command(
        "", "run a program with the variants that `patch` wrote into its recording",
        ("recording", "--device", "-q --quiet"),
        ("run -- python infer.py",),
    ),
    "dis": Command(
        "reading", "print the code, with control words",
        ("input", "--plain", *_NARROW),
        ("kernel.cubin > kernel.sass", "libblur.so --arch sm_90 --kernel 'blur<3>' --plain"),
    ),
    "asm": Command(
        "assembling", "assemble a listing",
        ("listing", "--into", "-o --output!", "--drop-capsules", *_NARROW),
        ("kernel.sass --into kernel.cubin -o edited.cubin",),
    ),
    "check": Command(
        "checking", "find data and scoreboard hazards",
        ("input", *_NARROW, "--json"),
        ("edited.cubin",),
    ),
    "hot": Command(
        "finding loops", "print a config of the hot loops",
        ("input", "--launch", *_NARROW),
        ("kernel.cubin --launch launch.toml > hot.cfg",),
    ),
    "stats": Command(
        "measuring", "print latency statistics",
        ("input", "--config", *_NARROW, "--all", "--json"),
        ("kernel.cubin --kernel blur",),
    ),
    "run": Command(
        "running", "run one launch, in the emulator or on a GPU",
        ("input", "--launch!", "--out", "--values-only", "--sample-blocks", "--card", "--advise",
         "--device", *_NARROW, "--json"),
        ("kernel.cubin --launch launch.toml --out results",
         "kernel.cubin --launch launch.toml --card h100"),
    ),
    "profile": Command(
        "profiling",
        "record block counts, and how often each value is zero across a warp",
        ("input", "--launch!", "-o --output!", "--sample-blocks", "--device", *_NARROW, "--json"),
        ("kernel.cubin --launch day.toml night.toml -o kernel.profile.json",),
    ),
    "verify": Command(
        "verifying", "show that B computes what A does and has no hazard",
        ("first", "second", "--launch", "--fast-math", "--reassociate", "--device", *_NARROW,
         "--json"),
        ("kernel.cubin kernel.opt.cubin --launch launch.toml --fast-math",),
    ),
    "compare": Command(
        "comparing",
        "total the instructions, cycles, registers and occupancy of two files or folders",
        ("before", "after", *_NARROW, "--json"),
        ("kernel.cubin kernel.opt.cubin", "old/ new/ --arch sm_90"),
    ),
}  # fmt: skip


class _Parser(argparse.ArgumentParser):
    def __init__(self, prog: str, description: str, epilog: str, **_: object) -> None:
        layout, wrapped = argparse.RawDescriptionHelpFormatter, textwrap.fill(description, 78)
        super().__init__(prog, None, wrapped, epilog, formatter_class=layout, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        """The message quotes the user's words, so it must go the way of all others."""
        raise InputError(f"{message} (see `{self.prog} --help`)")


def parse(words: Sequence[str]) -> argparse.Namespace:
    if words and words[0] not in COMMANDS and not words[0].startswith("-"):
        raise InputError(f"there is no command {words[0]}{suggestion(words[0], COMMANDS)}")
    program: Sequence[str] = ()
    if (takes_program := bool(words) and words[0] in PROGRAM_COMMANDS) and "--" in words:
        words, program = words[: words.index("--")], words[words.index("--") + 1 :]
    options, extra = _parser().parse_known_args(words, argparse.Namespace(program=program))
    if takes_program and not program:
        example = f"sassopt {words[0]} {COMMANDS[words[0]].examples[0]}"
        raise InputError(f"name the program behind --, as in `{example}`")
    if extra:
        word = extra[0].partition("=")[0]
        raise InputError(f"`{options.command}` does not take {word}{_hint(word, options.command)}")
    return options


def _hint(word: str, command: str) -> str:
    flags = " ".join(_arguments_of(command)).replace("!", "").split()
    if word.startswith("-"):
        return suggestion(word, (flag for flag in flags if flag.startswith("--")))
    is_launch = word.endswith(".toml") and "--launch" in flags
    return "; put --launch before each launch file" * is_launch


def _arguments_of(name: str) -> list[str]:
    return [*COMMANDS[name].arguments, *["--latencies"] * (name in _TIMED)]


def _parser() -> argparse.ArgumentParser:
    statuses = "The exit status is 0 for success, 1 for a finding, and 2 for bad input."
    parser = _Parser(
        "sassopt",
        "Takes a compiled NVIDIA GPU binary and gives back a faster one.",
        f"{_examples('patch')}\n\nEach command has its own --help.\n{statuses}",
    )
    parser.add_argument("--version", action="version", version=f"sassopt {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, entry in COMMANDS.items():
        command = commands.add_parser(
            name, help=entry.summary, description=entry.summary, epilog=_examples(name)
        )
        for argument in _arguments_of(name):
            key = argument.removesuffix("!")
            settings = {**_ARGUMENTS[key], **({"required": True} if key != argument else {})}
            if (name, key) == ("profile", "--launch"):
                settings |= {"action": "extend", "nargs": "+"}
            command.add_argument(*key.split(), **{**settings, **_DIFFERENCES.get((name, key), {})})
        if name in PROGRAM_COMMANDS:
            own = command.format_usage().removeprefix("usage: ").rstrip()
            command.usage = f"{own} -- PROGRAM [ARGUMENT...]"
    return parser


def _examples(name: str) -> str:
    return "example:" + "".join(f"\n  sassopt {name} {rest}" for rest in COMMANDS[name].examples)
