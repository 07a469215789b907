"""C++ symbols as their authors wrote them, whole or cut to fit a line.

The system's C++ runtime does the work. It runs in a child process with little time and memory,
since a symbol of a few hundred bytes can stand for terabytes of text.
"""

import atexit
import os
import re
import subprocess
import sys
import zlib
from contextlib import suppress
from functools import cache

from sassopt.binary.signatures import CAST, split_parameters

NAME_WIDTH = 72
_ELLIPSIS = "..."
_CHILD = """
import ctypes, resource, signal, sys
library = ctypes.CDLL("libc++abi.dylib" if sys.platform == "darwin" else "libstdc++.so.6")
demangle = library["__cxa_demangle"]
demangle.restype = ctypes.c_char_p
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
if sys.platform == "linux":
    resource.setrlimit(resource.RLIMIT_AS, (1 << 28, 1 << 28))
for line in sys.stdin.buffer:
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.25)
    text = demangle(line.strip(), None, None, None) or b""
    print(text.decode() if len(text) < 1 << 14 else "", flush=True)
"""
_SYMBOL = re.compile(r"(?<![\w./$-])_Z\w+(?![\w/$]|\.\w)", re.ASCII)  # and no part of a path
_PART = re.compile(r"L?([1-9]\d{0,3})")
_NOISE = re.compile(r"^void |\(anonymous namespace\)::|<unnamed>::|\b_INTERNAL_\w+::|(?<=>) (?=>)")
SCOPE = re.compile(r"\b\w+::")


def source_name(mangled: str) -> str:
    """The qualified name, without template arguments or parameters, of an Itanium symbol."""
    if not mangled.startswith("_Z"):
        return mangled
    nested = mangled.startswith("_ZN")
    at = 2 + nested
    parts: list[str] = []
    while (length := _PART.match(mangled, at)) and (nested or not parts):
        at = length.end() + int(length[1])
        parts.append(mangled[length.end() : at])
    return "::".join(p for p in parts if not p.startswith(("_GLOBAL__N", "_INTERNAL_"))) or mangled


@cache
def demangled(symbol: str) -> str:
    """Such as `ns::blur<3>(float*)`; or only `ns::blur`, if the runtime cannot tell."""
    if _SYMBOL.fullmatch(symbol) and (child := _child()) and child.poll() is None:
        assert child.stdin and child.stdout
        with suppress(OSError):
            os.write(child.stdin.fileno(), symbol.encode() + b"\n")
            if text := child.stdout.readline().decode().strip():
                return tidied(text)
    return source_name(symbol)


def tidied(text: str) -> str:
    """Without a kernel's `void`, and the namespaces that only a compiler writes."""
    return _NOISE.sub("", text)


def tag(symbol: str) -> str:
    """Ends a name that was cut, so that it still stands for one function."""
    return f"@{zlib.crc32(symbol.encode(errors='replace')) >> 8:06x}"


@cache
def short_name(symbol: str, width: int = NAME_WIDTH) -> str:
    """The whole name if it fits, or else the fullest form that does, and its tag."""
    if len(text := demangled(symbol)) <= width:
        return text
    room = width - len(ending := " " + tag(symbol))
    cut = split_parameters(text)[0]
    bare = SCOPE.sub("", CAST.sub("", cut))
    for form in (cut, bare, *(_folded(bare, depth) for depth in (4, 3, 2))):
        if len(form) <= room:
            return form + ending
    return form[: room - len(_ELLIPSIS)] + _ELLIPSIS + ending


def with_short_names(text: str) -> str:
    """Demangles each symbol in a message."""
    return _SYMBOL.sub(lambda found: short_name(found[0]), text) if "_Z" in text else text


def _folded(text: str, depth: int) -> str:
    """Leaves out the template arguments that lie that deep."""
    parts, level = [], 0
    for part in re.split("([<>])", text):
        level -= part == ">"
        if level < depth:
            parts.append(part)
        level += part == "<"
        if part == "<" and level == depth:
            parts.append(_ELLIPSIS)
    return "".join(parts)


@cache
def _child() -> subprocess.Popen[bytes] | None:
    """It is started once, so a file full of costly symbols costs no more than one of them."""
    with suppress(OSError, TypeError):  # an embedded Python may have no executable
        command, pipe = [sys.executable, "-I", "-S", "-c", _CHILD], subprocess.PIPE
        child = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)
        atexit.register(child.__exit__, None, None, None)  # closes its input, which ends it
        return child
    return None
