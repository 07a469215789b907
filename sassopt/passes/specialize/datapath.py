"""Repeats the uniform datapath's arithmetic in ordinary registers, for the ops that read it there.

An instruction takes an issue slot on either datapath, and the other steps work on the ordinary one.
What is still needed as a uniform value stays, and the rest of the uniform ops die.
"""

import re
from dataclasses import replace

from sassopt.errors import EncodingError
from sassopt.ir.body import Body
from sassopt.ir.ssa import Op, Value, new_op
from sassopt.ir.structure import Structure
from sassopt.isa.operands import Location
from sassopt.isa.printer import instruction_text
from sassopt.passes.sources import Source, with_sources
from sassopt.passes.specialize.arithmetic import ARITHMETIC
from sassopt.passes.specialize.division import reciprocal_source
from sassopt.passes.specialize.ranges import Ranges
from sassopt.passes.steps.dead_code import remove_dead_code
from sassopt.passes.steps.scope import Scope

_HOMES = {"UR": Location("R", 2), "UP": Location("P", 0)}


def leave_uniform_datapath(body: Body, structure: Structure, ranges: Ranges, scope: Scope) -> None:
    """Loops keep theirs, since there it saves registers for long."""
    mark, twins = body.mark(), _Twins(body)
    looping = {block for loop in structure.loops for block in loop.blocks}
    ops = [op for op in structure.ops if scope.may_change(op)]
    estimates = [op for op in ops if _is_estimate(op, ranges)]
    twins.of = {op.results[0]: op.uses[0] for op in estimates}
    for op in ops:
        if not any(value.is_shared for value in op.results):
            twins.read_by(op)
        elif op.block not in looping:
            twins.add(op)
    remove_dead_code(body, [*body.released(mark), *twins.made], scope)


def drop_unread_estimates(body: Body, structure: Structure, ranges: Ranges, scope: Scope) -> None:
    """An R2UR counts as a side effect, so it does not die with the division that read it."""
    for op in structure.ops:
        if _is_estimate(op, ranges) and not op.results[0].users and scope.may_delete(op):
            body.delete(op)


class _Twins:
    def __init__(self, body: Body) -> None:
        self.body, self.of, self.made = body, dict[Value, Value](), list[Value]()

    def add(self, op: Op) -> None:
        """Only what depends on the block's index or on a reciprocal; the rest is constant."""
        if op.instruction.operation == "S2R":
            is_wanted = "CTAID" in op.instruction.modifiers["special"]
        else:
            is_known = op.instruction.operation in (*ARITHMETIC, "ISETP")
            is_wanted = is_known and not self.of.keys().isdisjoint(op.uses)
        if is_wanted and all(value in self.of or value.home.file == "UR" for value in op.uses):
            self._add(op)

    def _add(self, op: Op) -> None:
        text, results = _ordinary_text(op), op.results
        if text.startswith("IMAD.WIDE") and results[2:] == () and not results[0].users:
            text, results = text.replace("WIDE", "HI"), results[1:]
        try:
            like = new_op(self.body.target, text, op.instruction.origin)
        except EncodingError:
            return
        if not like.instruction.operands.keys() >= {*op.inputs, *op.outputs}:
            return
        own = {value: Value(_HOMES[value.home.file]) for value in results}
        outputs = {name: tuple(own[v] for v in vs if v in own) for name, vs in op.outputs.items()}
        inputs = {name: tuple(self._read(op, v) for v in vs) for name, vs in op.inputs.items()}
        previous = tuple(self._read(op, value) for value in op.previous[-len(results) :])
        self.body.insert_before(op, twin := Op(like.instruction, inputs, outputs, previous))
        self.of |= own
        self.made += twin.results
        for name, values in op.inputs.items():  # One source may stay uniform, and needs no move.
            if self.of.keys().isdisjoint(values):
                self._switch(twin, str(name), values)

    def _read(self, op: Op, value: Value) -> Value:
        if value in self.of:
            return self.of[value]
        move = new_op(self.body.target, "MOV R0, UR0", d=Value(_HOMES["UR"]), b=value)
        self.body.insert_before(op, move)
        self.made += move.results
        return move.results[0]

    def read_by(self, op: Op) -> None:
        for name, values in list(op.inputs.items()) if op.is_lane_local and not op.is_copy else ():
            if values[0].home.file == "UR" and not self.of.keys().isdisjoint(values):
                self._switch(op, str(name), tuple(self._read(op, value) for value in values))

    def _switch(self, op: Op, name: str, values: tuple[Value, ...]) -> None:
        operand = replace(op.instruction.register(name), file=values[0].home.file, number=0)
        if new := with_sources(op, {name: Source(operand)}, self.body.target):
            self.body.rewrite(op, replace(new, inputs={**new.inputs, name: values}))


def _ordinary_text(op: Op) -> str:
    text = instruction_text(op.instruction).rstrip(" ;").replace("S2UR", "S2R")
    return re.sub(r"\bU(R\d|RZ|P\d|PT\b)", r"\1", re.sub(r"^(@\S+ )?U", r"\1", text))


def _is_estimate(op: Op, ranges: Ranges) -> bool:
    """Whether it is an R2UR of the reciprocal of a known number, which all lanes share."""
    is_plain = op.instruction.form.name == "R2UR" and len(op.uses) == len(op.results) == 1
    return is_plain and bool((x := reciprocal_source(op.uses[0])) and ranges.of(x).is_constant)
