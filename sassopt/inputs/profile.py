"""A profile: how often each block ran, and how often each result was zero across its warp."""

import json
import re
import reprlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sassopt.errors import InputError
from sassopt.inputs.files import about, read_text
from sassopt.inputs.parsing import check_keys, check_version, parse_json

FORMAT = "sassopt-profile"
VERSION = 1
_REGISTER = re.compile(r"U?R[0-9]{1,3}|!?U?P[0-9]")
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
        document = parse_json(text)
        if not isinstance(document, dict) or FORMAT not in document.values():
            raise InputError("this is not a profile that `sassopt profile` wrote")
        check_version("profile", document.get("version", 1), VERSION)
        check_keys(document, ("format", "version", "functions"), ("format", "functions"))
        profiles = []
        for number, entry in enumerate(_list(document["functions"]), 1):
            with about(f"function {number}"):
                profiles.append(_profile(entry))
        return profiles


def _profile(entry: object) -> Profile:
    *names, blocks, zeros, vectors = _values(entry, "name arch code_sha256 blocks zeros vectors")
    name, arch, digest = map(_text, names)
    profile = Profile(name, arch, digest.lower())
    for block in _list(blocks):
        address, warps = map(_count, _values(block, "address warps"))
        profile.blocks[address] += warps
    for zero in _list(zeros):
        *result, warps = _values(zero, "address register warps")
        profile.zeros[_result(*result)] += _count(warps)
    for vector in _list(vectors):
        words, pairs = map(_list, _values(vector, "words patterns"))
        results = tuple(_result(*_values(word, "address register")) for word in words)
        patterns = profile.patterns.setdefault(results, Counter())
        for pair in map(_list, pairs):
            if len(pair) != 2 or _count(pair[0]) >> len(results):
                raise InputError("a pattern is a pair: a bit for each word, and a count of warps")
            patterns[pair[0]] += _count(pair[1])
    return profile


def _values(entry: object, keys: str) -> list[Any]:
    if not isinstance(entry, dict):
        raise InputError(f"{reprlib.repr(entry)} is not an object with the keys {keys}")
    check_keys(entry, keys.split(), keys.split())
    return [entry[key] for key in keys.split()]


def _result(address: object, register: object) -> Result:
    if not _REGISTER.fullmatch(name := _text(register).upper()):
        raise InputError(f"{reprlib.repr(register)} is not a register such as R4, P0 or !P0")
    return _count(address), name


def _list(value: object) -> list[Any]:
    if not isinstance(value, list):
        raise InputError(f"{reprlib.repr(value)} is not a list")
    return value


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise InputError(f"{reprlib.repr(value)} is not a name in quotes")
    return value


def _count(value: object) -> int:
    if type(value) is not int or not 0 <= value < 1 << 63:
        raise InputError(f"{reprlib.repr(value)} is not a count")
    return value
