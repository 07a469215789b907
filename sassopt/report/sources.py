"""The source lines of a function, with their text where the file is at hand."""

from pathlib import Path
from typing import Any

from sassopt.binary.lines import SourceLine, inlined_lines
from sassopt.binary.model import Function
from sassopt.commands.sources import SourceFiles
from sassopt.errors import Unsupported
from sassopt.isa.instruction import WORD_BYTES

_MAX_COLUMNS = 200


class Sources:
    def __init__(self, binary: Path) -> None:
        self._files = SourceFiles(binary.parent)

    def of(self, function: Function) -> dict[str, Any] | None:
        """The different lines with their call sites, and which of them each instruction has."""
        addresses = range(0, len(function.code), WORD_BYTES)
        try:
            found = inlined_lines(*function.lines, addresses)
        except Unsupported:
            return None
        if not found:
            return None
        numbers = {line: number for number, line in enumerate(dict.fromkeys(found.values()))}
        return {
            "lines": [
                [line.file, line.line, self.text(line), list(map(str, calls))]
                for line, *calls in numbers
            ],
            "at": [numbers[found[at]] if at in found else None for at in addresses],
        }

    def text(self, line: SourceLine) -> str:
        lines = self._files.file_of(line)
        text = lines[line.line - 1] if 0 < line.line <= len(lines) else ""
        return text.strip()[:_MAX_COLUMNS].replace("\t", " ")
