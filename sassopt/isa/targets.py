"""A GPU generation, or the toy: its instruction forms and its tables, loaded on first use."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property

from sassopt.isa.data import Table, read_table
from sassopt.isa.forms import Form, build_forms
from sassopt.isa.latencies import Latencies
from sassopt.isa.machine import Machine

TOY = "toy128"


@dataclass(frozen=True, eq=False)
class Target:
    name: str
    entry: Table  # empty where there are no tables, so that every word is unknown

    @cached_property
    def forms(self) -> tuple[Form, ...]:
        return tuple(build_forms(self.entry)) if self.entry else ()

    @cached_property
    def forms_by_opcode(self) -> Mapping[int, list[Form]]:
        index = defaultdict(list)
        for form in self.forms:
            index[form.fixed & 0xFFF].append(form)
        return dict(index)

    @cached_property
    def latencies(self) -> Latencies:
        return Latencies(read_table("latencies", self.entry["latencies"] + ".toml"))

    @cached_property
    def machine(self) -> Machine:
        return Machine(**read_table("machines", self.entry["machine"] + ".toml"))

    @property
    def padding(self) -> int:
        return int(self.entry["padding"])

    @property
    def bank0(self) -> Mapping[str, int]:
        """Where the driver puts the launch's dimensions in constant bank 0."""
        return dict(self.entry["bank0"])


@cache
def target_named(name: str) -> Target:
    return Target(name, read_table("targets.toml").get(name, {}))
