"""What the user's source says of a function, where `-lineinfo` names a file that is at hand.

A binary can name any path, and reports and recordings get passed around. So only files that look
like source are read, and only below the working folder or the input's.
"""

import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from sassopt.binary.demangle import source_name
from sassopt.binary.lines import SourceLine, source_lines
from sassopt.binary.model import Function
from sassopt.errors import InputError, Unsupported, contained
from sassopt.inputs.files import read_text
from sassopt.passes.interface import Remark

_SUFFIXES = {".cu", ".cuh", ".c", ".cc", ".cpp", ".cxx", ".h", ".hpp", ".inl", ".ptx", ".py"}
_MAX_FILE_BYTES = 1 << 24
_SIGNATURE_LINES, _SIGNATURE_CHARACTERS = 40, 20_000  # on each side of a kernel's first line
_COMMENT = re.compile(r"//[^\n]*|/\*.*?(?:\*/|$)", re.DOTALL)
_INNERMOST = re.compile(r"<[^<>()]*>|\[[^\[\]]*\]")
_DECLARATION = re.compile(r"[\w:\s*&]*[\w*&][\s*&]+([A-Za-z_]\w{0,39})", re.ASCII)
_KEYWORDS = {"char", "short", "int", "long", "unsigned", "float", "double", "bool", "const"}


def lines_at(function: Function, addresses: Collection[int]) -> dict[int, SourceLine]:
    """Empty, unless the file has a line table that can be read."""
    with suppress(Unsupported), contained():
        return source_lines(*function.lines, addresses) if addresses else {}
    return {}


def remark_sources(function: Function, remarks: Iterable[Remark]) -> dict[int, str]:
    addresses = {remark.address for remark in remarks if remark.address is not None}
    return {address: str(line) for address, line in lines_at(function, addresses).items()}


class SourceFiles:
    def __init__(self, folder: Path) -> None:
        """`folder` is the input's."""
        self._roots = folder.resolve(), Path.cwd()
        self._files: dict[tuple[str, str], Sequence[str]] = {}

    def file_of(self, line: SourceLine) -> Sequence[str]:
        if (key := (line.folder, line.file)) not in self._files:
            self._files[key] = self._read(*key)
        return self._files[key]

    def _read(self, folder: str, name: str) -> Sequence[str]:
        """From where the compiler saw it, or else from beside the input."""
        for candidate in (Path(folder, name), self._roots[0] / Path(name).name):
            with suppress(InputError, OSError, RuntimeError):  # the last for a loop of links
                path = candidate.resolve()
                is_near = any(map(path.is_relative_to, self._roots))
                if is_near and path.suffix.lower() in _SUFFIXES and path.is_file():
                    return read_text(path, _MAX_FILE_BYTES).split("\n")
        return ()


def parameter_names(function: Function, files: SourceFiles) -> list[str]:
    """From the kernel's definition. Empty if that is not at hand, or is not plain to read."""
    if not (first := lines_at(function, [0]).get(0)):
        return []
    lines = files.file_of(first)
    before = "\n".join(lines[max(0, first.line - _SIGNATURE_LINES) : first.line])
    after = "\n".join(lines[first.line : first.line + _SIGNATURE_LINES])
    before = _COMMENT.sub(" ", before[-_SIGNATURE_CHARACTERS:])
    text = before + "\n" + _COMMENT.sub(" ", after[:_SIGNATURE_CHARACTERS])
    name = re.escape(source_name(function.name).rpartition("::")[2])
    heads = re.finditer(rf"\b{name}\s*\(([^()]*)\)\s*\{{", text)
    if not (own := [head for head in heads if head.start() < len(before)]):
        return []
    names = _declared(own[-1][1])
    return names if len(set(names)) == len(names) == len(function.parameters) else []


def _declared(parameters: str) -> list[str]:
    while (plainer := _INNERMOST.sub(" ", parameters)) != parameters:
        parameters = plainer
    found = [_DECLARATION.fullmatch(one.split("=")[0].strip()) for one in parameters.split(",")]
    names = [match[1] for match in found if match]
    is_named = not any(name in _KEYWORDS or name.startswith("__") for name in names)
    return names if is_named and all(found) else []
