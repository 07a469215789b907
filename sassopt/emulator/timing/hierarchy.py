"""When a sector arrives from L1, L2 or DRAM, and what a store costs.

A cache makes room by lines, and fills them by sectors. `brought` says who else has brought a sector
into L2, if anyone has: see `residency`.

Where one SM stands for a busy card, a sector that many blocks use, such as a part of a table,
counts as being in L2 already. On the card, the first wave would have fetched it for all the others.
"""

from sassopt.compiled import compilable
from sassopt.emulator.timing import state as s
from sassopt.emulator.timing.caches import carry, holds_line
from sassopt.emulator.timing.coalescing import LINE_SECTORS, SECTOR_BYTES
from sassopt.emulator.timing.residency import EARLIER_KERNEL, ORIGIN_BITS, UNDER_WAY
from sassopt.emulator.timing.state import TICKS, Sm

_WINDOW = 2048  # cycles, over which the load on DRAM is averaged: a few of its latencies
_READER_BITS = 61  # a prime, so that blocks a row apart seldom share one


@compilable
def count_users(sm: Sm) -> None:
    """How many blocks of the trace touch each sector. A block's accesses lie in one piece."""
    trace, per_block = sm.trace, sm.settings.per_block
    for first in range(0, len(trace.first_access) - 1, per_block):
        block = sm.settings.blocks + first // per_block + 1
        for at in range(trace.first_access[first], trace.first_access[first + per_block]):
            for place in range(
                trace.first_sector[at], trace.first_sector[at] + trace.sector_count[at]
            ):
                sector = trace.sectors[place] >> ORIGIN_BITS
                if sector >= 0 and sm.last_user[sector] != block:
                    sm.last_user[sector] = block
                    sm.users[sector] += 1


@compilable
def load(sm: Sm, start: int, sector: int, brought: int, block: int) -> int:
    _open_in_l1(sm, sector)
    is_new = _is_new_to(sm, sector, block)
    if not sm.in_l1[sector]:
        sm.in_l1[sector] = load_from_l2(sm, start, sector, brought)
    elif is_new:
        return load_from_l2(sm, start, sector, brought)
    return max(sm.in_l1[sector], start + sm.settings.l1)


@compilable
def load_from_l2(sm: Sm, start: int, sector: int, brought: int) -> int:
    settings, line = sm.settings, sector // LINE_SECTORS
    asked = carry(sm.links[s.TO_L2], start, settings.request_bytes)
    sent = carry(sm.links[s.FROM_L2], asked, SECTOR_BYTES)
    if brought or 0 < settings.sharers <= sm.users[sector]:
        if brought == UNDER_WAY and not sm.in_l2[sector]:
            sm.in_l2[sector] = sent + _dram_latency(sm, sent, line)
        # What a kernel leaves lies in its home half, until a read copies it to the other.
        is_near = brought != EARLIER_KERNEL or _scrambled(line) % 2 == 0
    else:
        is_near = _open_in_l2(sm, line)
        if not sm.in_l2[sector]:
            sm.in_l2[sector] = _from_dram(sm, sent, line)
            is_near = True
    return max(sm.in_l2[sector], sent + (settings.l2 if is_near else settings.far_l2))


@compilable
def store(sm: Sm, start: int, sector: int, brought: int) -> int:
    """Writes through to L2, and returns when the SM is done with it."""
    sent = carry(sm.links[s.TO_L2], start, SECTOR_BYTES)
    if not brought:
        _open_in_l2(sm, sector // LINE_SECTORS)
        if not sm.dirty[sector]:
            _write_back(sm, sent)
        sm.dirty[sector] = 1
        sm.in_l2[sector] = sm.in_l2[sector] or 1
    if sector >= sm.settings.local_first:  # L1 keeps what a thread spills
        _open_in_l1(sm, sector)
        sm.in_l1[sector] = 1
    return sent + sm.settings.store


@compilable
def _open_in_l1(sm: Sm, sector: int) -> None:
    line = sector // LINE_SECTORS
    if not holds_line(sm, s.L1_DATA, line):
        for other in range(line * LINE_SECTORS, (line + 1) * LINE_SECTORS):
            sm.in_l1[other] = 0


@compilable
def _open_in_l2(sm: Sm, line: int) -> bool:
    """Returns whether the near half had the line."""
    if not holds_line(sm, s.WHOLE_L2, line):
        for sector in range(line * LINE_SECTORS, (line + 1) * LINE_SECTORS):
            sm.in_l2[sector] = sm.dirty[sector] = 0
    return sm.settings.far_l2 == sm.settings.l2 or holds_line(sm, s.NEAR_L2, line)


@compilable
def _is_new_to(sm: Sm, sector: int, block: int) -> bool:
    """Whether the block would find the sector missing in its own L1, whoever has read it here.

    A card spreads neighbouring blocks over its SMs, so they share only what is common to many.
    """
    bit, sharers = 1 << block % _READER_BITS, sm.settings.sharers
    if not sharers or sm.users[sector] >= sharers or sm.readers[sector] & bit:
        return False
    sm.readers[sector] |= bit
    return sector < sm.settings.local_first


@compilable
def _from_dram(sm: Sm, now: int, line: int) -> int:
    latency, link = _dram_latency(sm, now, line), sm.links[s.DRAM]
    sm.settings.reading += SECTOR_BYTES * link.pace
    start = carry(link, now, SECTOR_BYTES)
    if sm.settings.leftover > 0:
        _write_back(sm, now)
    return start + latency


@compilable
def _dram_latency(sm: Sm, now: int, line: int) -> int:
    """Besides its turn on the link, a read waits for its channel, and mostly behind writes."""
    settings, chance = sm.settings, _scrambled(line)
    _age_load(sm, now)
    full = max(_WINDOW * TICKS, settings.reading + settings.writing)
    mean = settings.read_wait * settings.reading + settings.write_wait * settings.writing
    wait = mean // full * settings.waits[chance // 2 % s.QUANTILES] // s.QUANTILES
    # Half of all lines are at home in the far half of L2, and `dram` is the mean of both.
    detour = (chance % 2 * 2 - 1) * ((settings.far_l2 - settings.l2) // 2)
    return settings.dram + detour + wait


@compilable
def _write_back(sm: Sm, now: int) -> None:
    """Charged when a sector gets dirty: L2 is full in a program, so an older one must go."""
    settings, link = sm.settings, sm.links[s.DRAM]
    _age_load(sm, now)
    settings.writing += SECTOR_BYTES * link.pace
    settings.leftover -= 1
    # The bus turns round for each write that has reads to alternate with.
    turns = settings.turnaround * min(settings.reading, settings.writing) // settings.writing
    carry(link, now, SECTOR_BYTES + turns)


@compilable
def _age_load(sm: Sm, now: int) -> None:
    settings = sm.settings
    if now > settings.aged:
        longer = _WINDOW + now - settings.aged
        settings.reading = settings.reading * _WINDOW // longer
        settings.writing = settings.writing * _WINDOW // longer
        settings.aged = now


@compilable
def _scrambled(line: int) -> int:
    """Stands for the hash that gives a line its channel, whatever code reads it."""
    mixed = line * 0x2545F491 & 0x7FFFFFFF
    return ((mixed ^ mixed >> 15) * 0x2C1B3C6D & 0x7FFFFFFF) >> 16
