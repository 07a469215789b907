"""A profile: how often each block ran, and how often each result was zero across its warp."""

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sassopt.errors import InputError
from sassopt.inputs.files import about, read_text

FORMAT = "sassopt-profile"
VERSION = 1
# An address, and a register that is written there: R4, P0, or !P0 for a predicate that is true.
Result = tuple[int, str]
Vector = tuple[Result, ...]


@dataclass
class Profile:
    function: str
    arch: str
    digest: str  # of the code, so that a stale profile is noticed
    blocks: Counter[int] = field(default_factory=Counter)  # warps that ran each, by address
    # Of those, the ones in whose active lanes the result was zero.
    zeros: Counter[Result] = field(default_factory=Counter)
    # The same by pattern, which has a bit for each word that was zero, where several were.
    patterns: dict[Vector, Counter[int]] = field(default_factory=dict)

    def add(self, other: "Profile") -> None:
        self.blocks.update(other.blocks)
        self.zeros.update(other.zeros)
        for vector, patterns in other.patterns.items():
            self.patterns.setdefault(vector, Counter()).update(patterns)


def profile_bytes(profiles: Iterable[Profile]) -> bytes:
    functions = [
        {
            "name": profile.function,
            "arch": profile.arch,
            "code_sha256": profile.digest,
            "blocks": [{"address": at, "warps": n} for at, n in sorted(profile.blocks.items())],
            "zeros": [
                {**_result_entry(result), "warps": n} for result, n in sorted(profile.zeros.items())
            ],
            "vectors": [
                {"words": list(map(_result_entry, vector)), "patterns": sorted(patterns.items())}
                for vector, patterns in sorted(profile.patterns.items())
            ],
        }
        for profile in profiles
    ]
    document = {"format": FORMAT, "version": VERSION, "functions": functions}
    return (json.dumps(document, indent=1) + "\n").encode()


def _result_entry(result: Result) -> dict[str, Any]:
    return {"address": result[0], "register": result[1]}


def read_profiles(path: Path) -> list[Profile]:
    text = read_text(path)
    with about(path):
        try:
            document = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise InputError(f"this is not valid JSON: {error}") from error
        if not isinstance(document, dict) or document.get("format") != FORMAT:
            raise InputError("this is not a profile that `sassopt profile` wrote")
        if (version := document.get("version")) != VERSION:
            raise InputError(f"profile format version {version} is unknown; this reads {VERSION}")
        try:
            return [_profile(entry) for entry in document["functions"]]
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"the profile is damaged ({type(error).__name__}: {error})") from error


def _profile(entry: Any) -> Profile:
    profile = Profile(str(entry["name"]), str(entry["arch"]), str(entry["code_sha256"]))
    for block in entry["blocks"]:
        profile.blocks[_count(block["address"])] += _count(block["warps"])
    for zero in entry["zeros"]:
        profile.zeros[_result(zero)] += _count(zero["warps"])
    for vector in entry["vectors"]:
        patterns = profile.patterns.setdefault(tuple(map(_result, vector["words"])), Counter())
        for pattern, warps in vector["patterns"]:
            patterns[_count(pattern)] += _count(warps)
    return profile


def _result(entry: Any) -> Result:
    return _count(entry["address"]), str(entry["register"])


def _count(value: Any) -> int:
    if type(value) is not int or not 0 <= value < 1 << 63:
        raise TypeError(f"{value!r} is not a count")
    return value
