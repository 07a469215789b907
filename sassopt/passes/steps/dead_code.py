"""Dead-code elimination, from the values that have lost a user.

Code that was dead already stays unless its values are named too, since ptxas may have had a reason.
"""

from collections.abc import Iterable, Iterator

from sassopt.ir.body import Body
from sassopt.ir.ssa import Node, Op, Phi, Value, block_of
from sassopt.isa.formulas import is_warp_wide
from sassopt.passes.steps.scope import Scope


def remove_dead_code(body: Body, suspects: Iterable[Value], scope: Scope) -> None:
    """Counting users finds most of it. A search finds what only feeds itself around a loop."""
    work = list(suspects)
    while work:
        in_loops: dict[Node, None] = {}
        while work:
            if (node := work.pop().definition) and _is_removable(node, scope):
                if not any(value.users for value in node.results):
                    body.delete(node)
                    work += node.uses
                elif block_of(node).in_loop:
                    in_loops[node] = None
        live: set[Node] = set()
        for dead in (dead for node in in_loops for dead in _unneeded(node, scope, live)):
            body.delete(dead)
            work += dead.uses


def _is_removable(node: Node, scope: Scope) -> bool:
    has_effect = not isinstance(node, Phi) and (node.has_side_effects or node.instruction.stores)
    is_pure = not has_effect or (isinstance(node, Op) and is_warp_wide(node.instruction))
    return is_pure and scope.may_delete(node)


def _unneeded(start: Node, scope: Scope, live: set[Node]) -> list[Node]:
    """It and all that depends on it, if none of that has an effect or is read outside of loops."""
    if not start.block or start in live:
        return []
    seen, path = {start: None}, [(start, _users(start))]
    while path:
        if (user := next((user for user in path[-1][1] if user not in seen), None)) is None:
            path.pop()
        elif user in live or not _may_be_dead(user, scope):
            live.update(node for node, _ in path)
            return []
        else:
            seen[user] = None
            path.append((user, _users(user)))
    return list(seen)


def _may_be_dead(node: Node, scope: Scope) -> bool:
    is_read = any(value.users for value in node.results)
    return is_read and block_of(node).in_loop and _is_removable(node, scope)


def _users(node: Node) -> Iterator[Node]:
    return (user for value in node.results for user in value.users)
