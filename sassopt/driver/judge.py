"""Judges new code for a function by its bytes alone: hazards, a proof, then every launch."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from sassopt.backend.lower import Lowered
from sassopt.binary.code_tables import with_own_tables, with_tables_moved
from sassopt.binary.conditions import Conditions
from sassopt.binary.model import Edit, Function, JumpTables
from sassopt.checks.buffers import leeway_between
from sassopt.checks.equivalence import EQUAL, prove
from sassopt.checks.hazards import flow_hazards
from sassopt.driver.devices import run_difference
from sassopt.driver.program import emulated
from sassopt.driver.version import Version
from sassopt.emulator.run import Run, Wanted
from sassopt.errors import Fault, Unsupported
from sassopt.inputs.launch import Launch
from sassopt.ir.flow import Flow
from sassopt.ir.relocated import FunctionFlow, calls_out
from sassopt.isa.codec import bytes_of, encoded_words
from sassopt.isa.float_mode import FloatMode
from sassopt.isa.instruction import WORD_BYTES, Instruction
from sassopt.isa.machine import SPARE_REGISTERS
from sassopt.isa.usage import registers_used


class DraftRefused(Exception):
    """Code failed a check, and the fault may lie with a draft that it was made from."""


class Judge:
    def __init__(
        self, function: Function, flow: Flow, launches: Sequence[Launch], float_mode: FloatMode
    ) -> None:
        self.launches, self.float_mode = launches, float_mode
        self._has_deferred = False
        self.runs = [emulated(function, launch, Wanted(profile=True)) for launch in launches]
        labels = {
            at: at for ats in (function.subroutines, *function.switches.values()) for at in ats
        }
        origins = [op.origin for op in flow.code]
        self.original = _timed(Version(function, origins, labels).with_flow(flow), self.runs)

    def draft_from(
        self, start: Version, lowered: Lowered, conditions: Conditions | None = None
    ) -> Version:
        """Of the IR of `start`, after some edits."""
        code, tables = lowered.code, None
        switches = {code[at // WORD_BYTES].origin for at in lowered.cases}
        if start.tables or len(switches) < len(lowered.cases):
            code, tables = with_own_tables(start.function, code, lowered.cases)
        return self.draft(code, start.moved_labels(lowered.labels), conditions, tables)

    def draft(
        self,
        code: Sequence[Instruction],
        labels: Mapping[int, int],
        conditions: Conditions | None = None,
        tables: JumpTables | None = None,
    ) -> Version:
        return self.read(
            bytes_of(encoded_words(code)),
            [op.origin for op in code],
            labels,
            conditions or self.original.function.conditions,
            tables,
        )

    def read(
        self,
        data: bytes,
        origins: Sequence[int | None],
        labels: Mapping[int, int],
        conditions: Conditions,
        tables: JumpTables | None,
    ) -> Version:
        """A draft, as a user of the new file would find it."""
        edit = Edit(data, 0, origins, (), labels, tables=tables)
        new = with_tables_moved(self.original.function, edit)
        flow = FunctionFlow(replace(new, code=data), origins)
        registers = self._declared_registers(flow)
        function = replace(new, code=data, registers=registers, conditions=conditions)
        return Version(function, origins, labels, is_draft=True, tables=tables).with_flow(flow)

    def defer(self, draft: Version) -> Version:
        """Leaves it for later passes to work on. The next check that fails raises DraftRefused."""
        self._has_deferred = True
        return draft

    def checked(self, draft: Version) -> Version:
        """Raises Unsupported, with the reason, if it fails a check."""
        try:
            return self._checked(draft)
        except Unsupported as reason:
            if not self._has_deferred:
                raise
            self._has_deferred = False
            raise DraftRefused from reason

    def _checked(self, draft: Version) -> Version:
        _require_no_hazard(draft)
        return _timed(self.proven(draft), self._runs(draft.function) if self.launches else [])

    def tried(self, draft: Version) -> Version:
        """With its cycles, and every check but the proof. So it is still a draft."""
        _require_no_hazard(draft)
        timed = _timed(draft, self._runs(draft.function))
        return replace(timed, is_draft=True).with_flow(draft.flow)

    def proven(self, tried: Version) -> Version:
        old, new = ((version.function, version.flow) for version in (self.original, tried))
        verdict = prove(old, new, self.float_mode, tried.function.stated_words or None)
        if verdict.answer != EQUAL:
            raise Unsupported(f"the new code is {verdict}")
        return replace(tried, is_draft=False).with_flow(tried.flow)

    def _runs(self, function: Function) -> list[Run]:
        """On each launch, which must give what the original does."""
        leeway = leeway_between(self.original.function, function, self.float_mode)
        runs = []
        for launch, before in zip(self.launches, self.runs, strict=True):
            try:
                after = emulated(function, launch)
            except Fault as fault:
                raise Unsupported(f"the new code faults on {launch.path}: {fault}") from fault
            if difference := run_difference(before, after, leeway):
                raise Unsupported(f"the new code differs on {launch.path}: {difference}")
            runs.append(after)
        return runs

    def _declared_registers(self, flow: Flow) -> int:
        """It falls with the code's count only if it was just that: ptxas may have reasons."""
        old, before, used = self.original.function, self._registers_before, self._registers(flow)
        if old.registers == before and not (old.names_registers or old.capsules or calls_out(flow)):
            return used
        return max(old.registers, used if used > before else 0)

    @cached_property
    def _registers_before(self) -> int:
        return self._registers(self.original.flow)

    def _registers(self, flow: Flow) -> int:
        return registers_used(flow.usages(self.original.function.target)) + SPARE_REGISTERS


def _require_no_hazard(draft: Version) -> None:
    if hazards := flow_hazards(draft.flow, draft.function.target):
        raise Unsupported(f"the new code has a hazard at {hazards[0]}")


def _timed(version: Version, runs: Sequence[Run]) -> Version:
    cycles, executed = [run.cycles for run in runs], sum(run.warp_instructions for run in runs)
    times = [run.time for run in runs if run.time]
    timed = replace(version, cycles=cycles, executed=executed, is_draft=False, times=times)
    counts = enumerate(zip(*(run.executed for run in runs), strict=True))
    idle = {index for index, own in counts if not any(own)}
    return replace(timed, idle=idle).with_flow(version.flow)
