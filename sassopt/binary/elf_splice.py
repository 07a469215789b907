"""Replaces the content of one section of an ELF file, so that all other bytes survive."""

from sassopt.binary.elf_view import ElfView
from sassopt.errors import InputError, Unsupported

_MAX_ALIGN = 1 << 21
_MAX_MEMORY = 1 << 62


def with_content(view: ElfView, index: int, content: bytes, kept: int | None = None) -> ElfView:
    """What follows shifts by a multiple of all its alignments. The view given is spent.

    Only sections behind the first `kept`, which are about to be dropped, may share its bytes.
    """
    sections = view.sections
    start, size = int(sections[index]["offset"]), int(sections[index]["size"])
    end, growth = start + size, len(content) - size
    _check_alone(view, index, start, end, kept)
    if not growth:
        view.content(index)[:] = content
        return view
    later = sections["offset"] >= end
    later[index] = False
    align = int(sections["align"][later].max(initial=8))
    if align > _MAX_ALIGN or (sections["offset"] > len(view.data)).any():
        raise InputError("the section headers are damaged")
    shift = growth + -growth % align
    sections["offset"][later] = sections["offset"][later].astype(int) + shift
    sections[index]["size"] = len(content)
    _follow_segments(view, start, end, growth, shift)
    for table in ("sections_at", "segments_at"):
        view.header[table] = int(view.header[table]) + shift * int(view.header[table] >= end)
    parts = view.data[:start], content, bytes(shift - growth), view.data[end:]
    return ElfView(memoryview(bytearray().join(parts)))


def _check_alone(view: ElfView, index: int, start: int, end: int, kept: int | None) -> None:
    header, starts, sizes = view.header, view.sections["offset"], view.stored_sizes()
    tables = (
        (0, header.nbytes),
        (int(header["sections_at"]), view.sections.nbytes),
        (int(header["segments_at"]), view.segments.nbytes),
    )
    in_table = any(at < end and start < at + size for at, size in tables)
    if in_table or len(view.content(index)) != end - start:
        raise InputError(f"the header of section {index} is damaged")
    shared = (starts < end) & (starts + sizes > start) & (sizes > 0)
    shared[index] = False
    if shared[:kept].any():
        raise Unsupported(f"section {index} shares its bytes with section {shared.argmax()}")


def _follow_segments(view: ElfView, start: int, end: int, growth: int, shift: int) -> None:
    for segment in view.segments:
        first, stored, size = (int(segment[key]) for key in ("offset", "file_size", "memory_size"))
        if first + stored > len(view.data) or size > _MAX_MEMORY:
            raise InputError("the program headers are damaged")
        if first >= end:
            segment["offset"] = first + shift
        elif first + stored >= end:
            if first > start or size < stored:
                raise InputError("the program headers are damaged")
            change = growth if first + stored == end else shift
            segment["file_size"], segment["memory_size"] = stored + change, size + change
