"""The test that a launch has the values that a clone relies on."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby, zip_longest

from sassopt.binary.conditions import BYTE_KEYS
from sassopt.ir.body import Body
from sassopt.ir.cfg import connect, split
from sassopt.ir.ssa import Block, Op, Value, new_op
from sassopt.isa.operands import Constant, Location
from sassopt.isa.targets import Target
from sassopt.passes.specialize.bank import has_uniform_loads, uniform_load
from sassopt.passes.specialize.ranges import Words
from sassopt.passes.steps.clone import clone_under

_XOR_THEN_OR, _OR = "0xbe", "0xfe"  # (a ^ b) | c, and a | b | c
_FIRST_PAIR, _PAIRS = 6, 8  # of uniform registers, which the loads take in turn
_LONG = 8  # words. A guard of more tests the grid first, and the rest in two chains that overlap


def guard_size(words: Words) -> int:
    """In instructions, with the branch."""
    zeros = sum(not word for word in words.values())
    return len(_groups(words)) + len(words) - zeros // 2 + 2


def clone_behind_guard(body: Body, head: Block, last: Block, words: Words) -> tuple[Block, Block]:
    """`head` is empty, and falls into the code. Returns the starts of the clone and of that code.

    Most launches of another shape have another grid, so they leave a long guard early.
    """
    original, target = head.following, body.target
    assert original
    axes = range(target.bank0["grid"], target.bank0["grid"] + 12, 4)
    grid = {at: words[at] for at in axes if at in words and len(words) > _LONG}
    rest = {at: word for at, word in words.items() if at not in grid}
    second = split(body, head, []) if grid else head
    body.insert(second, test := _test(target, rest))
    clone_under(body, test[-1].results[0], second, last)
    if grid:
        test = _test(target, grid)
        leave = new_op(target, "@!P0 BRA 0", guard=test[-1].results[0])
        body.insert(head, [*test, replace(leave, targets=(original,))])
        connect(body, head, [second, original])
    assert second.branch
    return second.branch.targets[0], original


def _test(target: Target, words: Words) -> list[Op]:
    """The last op gives a predicate. All that differs is gathered in one word, which must be 0."""
    file = "UR" if has_uniform_loads(target) else "R"
    ops, chains = list[Op](), list[Value | None]([None] * (1 + (len(words) > _LONG)))

    def gather(a: Value, b: Value | int) -> None:
        """Into the chain that has waited longest."""
        c, result = chains.pop(0), Value(Location(file, 4 + len(ops) % 2))
        second = f"{file}0" if isinstance(b, Value) else hex(b) if b else f"{file}Z"
        table, prefix = _OR if isinstance(b, Value) else _XOR_THEN_OR, "U" * (file == "UR")
        text = f"{prefix}LOP3.LUT {file}0, {file}0, {second}, {file}{0 if c else 'Z'}, {table}"
        sources = {n: v for n, v in zip("abc", (a, b, c), strict=True) if isinstance(v, Value)}
        ops.append(new_op(target, f"{text}, !{prefix}PT", None, d=result, **sources))
        chains.append(result)

    for loads, values in _loads(target, words):
        ops += loads
        zeros = [value for key, value in values.items() if not words[key]]
        for key in (key for key in values if words[key]):
            gather(values[key], words[key])
        for a, b in zip_longest(zeros[::2], zeros[1::2]):
            gather(a, b or 0)
    if chains[1:] and (other := chains.pop()):
        gather(other, 0)
    (differs,), holds = chains, Value(Location("P", 0))
    assert differs
    return [*ops, new_op(target, f"ISETP.EQ.AND P0, PT, RZ, {file}0, PT", pd=holds, b=differs)]


def _loads(target: Target, words: Words) -> Iterator[tuple[list[Op], dict[int, Value]]]:
    """In batches, so that their latencies overlap."""
    if not has_uniform_loads(target):
        for offset in sorted(words):
            value = Value(Location("R", 2))
            yield [new_op(target, f"MOV R0, c[0x0][{offset:#x}]", d=value)], {offset: value}
        return
    groups = _groups(words)
    for start in range(0, len(groups), _PAIRS):
        loads, values = list[Op](), dict[int, Value]()
        for number, keys in enumerate(groups[start : start + _PAIRS]):
            first = _FIRST_PAIR + 2 * number
            own = tuple(Value(Location("UR", first + n)) for n in range(len(keys)))
            place = Constant(0, keys[0] % BYTE_KEYS)
            loads.append(uniform_load(target, place, own, None, is_byte=keys[0] >= BYTE_KEYS))
            values.update(zip(keys, own, strict=True))
        yield loads, values


def _groups(words: Words) -> list[list[int]]:
    """Those that one load brings: an aligned pair of words, or a byte."""
    pairs = groupby(sorted(words), lambda key: key // 8 if key < BYTE_KEYS else key)
    return [list(keys) for _, keys in pairs]
