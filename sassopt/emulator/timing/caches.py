"""When data and instructions arrive: LRU caches, and the links behind them. All start cold."""

from sassopt.compiled import compilable
from sassopt.emulator.timing.paths import SECTOR_BYTES
from sassopt.emulator.timing.state import CODE_L1, DRAM, FIRST_L0, L1, L2, Link, Sm


@compilable
def carry(link: Link, now: int, size: int) -> int:
    """Returns when the transfer starts."""
    start = max(now * link.rate, link.free)
    link.free = start + size
    return start // link.rate


@compilable
def _unlink(sm: Sm, entry: int) -> None:
    newer, older = sm.newer[entry], sm.older[entry]
    sm.older[newer], sm.newer[older] = older, newer


@compilable
def _make_newest(sm: Sm, head: int, entry: int) -> None:
    older = sm.older[head]
    sm.newer[entry], sm.older[entry] = head, older
    sm.older[head] = sm.newer[older] = entry


@compilable
def _find(sm: Sm, cache: int, key: int) -> int:
    """When the entry arrives; 0 if it is absent."""
    head = sm.caches[cache].head
    entry = head + 1 + key
    if sm.arrivals[entry]:
        _unlink(sm, entry)
        _make_newest(sm, head, entry)
    return sm.arrivals[entry]


@compilable
def _fill(sm: Sm, cache: int, key: int, arrival: int) -> int:
    head = sm.caches[cache].head
    if sm.caches[cache].room:
        sm.caches[cache].room -= 1
    else:
        oldest = sm.newer[head]
        _unlink(sm, oldest)
        sm.arrivals[oldest] = 0
    _make_newest(sm, head, head + 1 + key)
    sm.arrivals[head + 1 + key] = max(arrival, 1)
    return arrival


@compilable
def from_l2(sm: Sm, start: int, sector: int) -> int:
    sent = carry(sm.links[L2], start, SECTOR_BYTES)
    arrival = _find(sm, L2, sector)
    if not arrival:
        fetched = carry(sm.links[DRAM], sent, SECTOR_BYTES) + sm.settings.dram
        arrival = _fill(sm, L2, sector, fetched)
    return max(arrival, sent + sm.settings.l2)


@compilable
def from_l1(sm: Sm, start: int, sector: int) -> int:
    arrival = _find(sm, L1, sector)
    if not arrival:
        arrival = _fill(sm, L1, sector, from_l2(sm, start, sector))
    return max(arrival, start + sm.settings.l1)


@compilable
def store(sm: Sm, start: int, sector: int) -> None:
    """Writes through to L2. A sector that is new there costs its way to DRAM as well."""
    sent = carry(sm.links[L2], start, SECTOR_BYTES)
    if not _find(sm, L2, sector):
        _fill(sm, L2, sector, carry(sm.links[DRAM], sent, SECTOR_BYTES))


@compilable
def fetch(sm: Sm, scheduler: int, line: int, now: int) -> int:
    """When a line of code is in a scheduler's L0. The lines after it are fetched ahead."""
    cache, ahead = FIRST_L0 + scheduler, min(line + sm.settings.prefetch, sm.settings.lines - 1)
    first = ahead if _find(sm, cache, line) else line
    for wanted in range(first, ahead + 1):
        if not _find(sm, cache, wanted):
            arrival = _find(sm, CODE_L1, wanted)
            if not arrival:
                arrival = _fill(sm, CODE_L1, wanted, now + sm.settings.l2)
            _fill(sm, cache, wanted, max(arrival, now + sm.settings.code_l1))
    return _find(sm, cache, line)
