"""Lowers a graph in which some ops were replaced or deleted where they stood.

Control words change only next to an edit. Recomputing a whole block's would often lose more than
a deleted instruction gains.
"""

from collections.abc import Container, Sequence
from dataclasses import replace
from functools import reduce
from itertools import count
from operator import or_

from sassopt.backend.layout import lay_out, padded
from sassopt.backend.reuse import next_read
from sassopt.backend.rows import table_of
from sassopt.backend.stalls import least_stalls
from sassopt.backend.waits import add_waits
from sassopt.ir.flow import Flow
from sassopt.ir.ssa import Changes, Graph
from sassopt.isa.codec import encoded_words
from sassopt.isa.control import MAX_STALL
from sassopt.isa.instruction import Instruction


def lower_in_place(
    graph: Graph, changes: Changes, addresses: Container[int | None]
) -> list[Instruction]:
    """No stall count shrinks outside `addresses`.

    A deleted op's waits pass to the next one. A register that is now used sooner gets no new wait,
    which could cost more than the edit gains; the caller checks for that hazard.
    """
    old = [op.instruction for block in graph.blocks for op in block.ops]
    kept = [index for index in range(len(old)) if changes.get(index, True)]
    code, _ = lay_out(_changed(graph, changes), {})
    in_use = reduce(or_, (op.control.sets for op in code), 0)
    latencies = graph.target.latencies
    edges, uncovered = set(), set()  # of the edits; and behind a load whose scoreboard is gone
    for place, (before, index) in enumerate(zip([-1, *kept], kept, strict=False)):
        if (control := old[index].control).reuse:
            control = replace(control, reuse=_lasting_reuse(old, index, changes))
        if control.sets and code[place].form.name != old[index].form.name:
            control = replace(control, write=None, read=None)  # a folded POPC is a mere MOV
            uncovered.add(place)
        for deleted in old[before + 1 : index]:
            control = replace(control, waits=control.waits | deleted.control.waits & in_use)
            uncovered |= {place} if deleted.control.sets else set()
        code[place] = code[place].with_control(control)
        if index > before + 1 or index in changes:
            edges |= {place - 1, place}
    flow = Flow(code := padded(code, graph.target))
    if uncovered:
        add_waits(code, flow, uncovered, latencies)
    free = {p for p in edges & flow.reachable if code[p].origin in addresses and _is_plain(code[p])}
    table, changed = table_of(graph.target), None if uncovered else edges & flow.reachable
    rows, controls = table.read(encoded_words(code)), [op.control for op in code]
    controls = least_stalls(rows, controls, flow, free, table, changed)
    return list(map(Instruction.with_control, code, controls))


def _changed(graph: Graph, changes: Changes) -> Graph:
    indices = count()
    blocks = [
        replace(block, ops=[new for op in block.ops if (new := changes.get(next(indices), op))])
        for block in graph.blocks
    ]
    return Graph(graph.target, blocks)


def _is_plain(op: Instruction) -> bool:
    """Any other stall may cover something that no table knows."""
    return not op.is_wall and op.control.cycles <= MAX_STALL


def _lasting_reuse(old: Sequence[Instruction], index: int, changes: Changes) -> int:
    """The flags whose next reader still finds the same register, with nothing new in between."""
    flags = 0
    for slot in {field.reuse for field in old[index].form.fields.values()}:
        if slot & old[index].control.reuse and index not in changes:
            reader = next_read(old, index, slot, len(old))
            lasts = reader not in changes and not any(map(changes.get, range(index, reader)))
            flags |= slot * lasts
    return flags
