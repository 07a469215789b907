"""Stores that a zero makes silent: they write back just what was loaded, as in `x[i] += 0 * y`.

Under fast-math that may be a zero of the other sign, as in `x[i] *= y`. Only weak global stores
qualify. No barrier or fence lies between the load and the store, so another thread's write to that
place is a race, and may as well have come later.
"""

from collections.abc import Hashable, Iterator

from sassopt.ir.regions import ops_of
from sassopt.ir.ssa import Op, Value
from sassopt.passes.azp.chains import Chain
from sassopt.passes.azp.zeros import Zeros


def silent_stores(chain: Chain, zeros: Zeros) -> Iterator[Op]:
    last_change = -1  # the position of the last store that stays
    for unit in chain.stores:
        if isinstance(unit, Op) and zeros.scope.may_delete(unit) and "data" in unit.inputs:
            loads = _loads_behind(chain, unit, zeros)
            if any(chain.position_of[load] > last_change and _undoes(load, unit) for load in loads):
                yield unit
                continue
        if any(op.block and op.instruction.stores for op in ops_of(unit)):
            last_change = chain.position_of[ops_of(unit)[0]]


def _loads_behind(chain: Chain, store: Op, zeros: Zeros) -> Iterator[Op]:
    """Those that gave what it stores."""
    data = store.inputs["data"]
    words = tuple(_source(chain, word, zeros) for word in data)
    load = words[0].definition if words != data else None
    if isinstance(load, Op) and load.results == words and load in chain.units:
        yield load
    if all(zeros.known.get(word) == 0 and word in zeros.free for word in data):
        for load in (unit for unit in chain.units if isinstance(unit, Op) and unit.block):
            pairs = zip(load.results, data, strict=False)
            if len(load.results) == len(data) and not any(
                zeros.possible_bits(old) & ~zeros.free[new] for old, new in pairs
            ):
                yield load


def _source(chain: Chain, value: Value, zeros: Zeros) -> Value:
    """The earliest value of the chain that it is a copy of."""
    while value in chain.writer and (source := zeros.source(value)):
        value = source
    return value


def _undoes(load: Op, store: Op) -> bool:
    first, second = load.instruction, store.instruction
    if (first.form.mnemonic, second.form.mnemonic) != ("LDG", "STG"):
        return False
    if first.has("reads_invariant_memory"):
        return False
    is_same = address_of(load) == address_of(store) and _guard(load) == _guard(store)
    return is_same and first.modifiers["size"] == second.modifiers["size"]


def _guard(op: Op) -> Hashable:
    return op.inputs.get("guard"), op.instruction.register("guard").negate


def address_of(op: Op) -> Hashable:
    values = frozenset(pair for pair in op.inputs.items() if pair[0] not in ("data", "guard"))
    shape = op.instruction.form.syntax.partition("[")[2].rpartition("]")[0]
    return values, shape, op.instruction.operands.get("offset")
