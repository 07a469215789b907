"""Issues each warp's instructions, cycle by cycle, skipping the cycles in which nothing can.

A scheduler stays on its warp while that is ready and has not yielded, and otherwise takes the
youngest that is ready (Huerta et al.). Each cycle of a warp is charged to one reason.
"""

from sassopt.compiled import compilable
from sassopt.emulator.timing import state as s
from sassopt.emulator.timing.caches import carry, fetch
from sassopt.emulator.timing.coalescing import LINE_SECTORS, PASS_BYTES
from sassopt.emulator.timing.hierarchy import count_users, load, load_from_l2, store
from sassopt.emulator.timing.residency import ORIGIN_BITS
from sassopt.emulator.timing.state import NEVER, Scheduler, Sm, Step, Warp
from sassopt.isa.control import SCOREBOARDS
from sassopt.isa.machine import WARP_SIZE

_READ_WINDOW = 3  # the cycles that an instruction has to read its registers
_ORIGIN = (1 << ORIGIN_BITS) - 1
_RANK_BITS, _SLOTS = 31, 128  # a launch has at most 2 ** 24 warps
_REASONS = len(s.REASONS)


@compilable
def replay(sm: Sm) -> None:
    """Runs this SM's blocks of the trace, from where the last trace ended."""
    if sm.settings.sharers:
        count_users(sm)
    for slot in range(len(sm.blocks)):
        _start_block(sm, slot, sm.settings.end, 0)
    while True:
        now = NEVER
        for scheduler in range(len(sm.schedulers)):
            now = sm.schedulers[scheduler].next if sm.schedulers[scheduler].next < now else now
        if now == NEVER:
            return
        for scheduler in range(len(sm.schedulers)):
            if sm.schedulers[scheduler].next == now:
                _take_turn(sm, scheduler)


@compilable
def _start_block(sm: Sm, slot: int, now: int, delay: int) -> None:
    settings = sm.settings
    if settings.started >= len(sm.trace.first_run) - 1:
        return
    now = carry(sm.links[s.DISPATCHER], now, 1) + delay
    sm.blocks[slot].running = settings.per_block
    for place in range(slot * settings.per_block, (slot + 1) * settings.per_block):
        warp = sm.warps[place]
        warp.slot, warp.number, warp.block = place, settings.started, settings.blocks
        warp.scheduler = place % len(sm.schedulers)
        warp.rank = (1 << _RANK_BITS) - (warp.number + 1) * _SLOTS + place
        warp.index, warp.stop, warp.line = -1, 0, -1
        warp.next_run = sm.trace.first_run[warp.number]
        warp.next_access = sm.trace.first_access[warp.number]
        for board in range(SCOREBOARDS):
            warp.falls[board] = warp.raised[board] = 0
        diary = warp.number // settings.watch_every * s.DIARY
        is_watched = warp.number % settings.watch_every == 0 and diary < len(sm.diaries)
        warp.noted = diary if is_watched and not sm.diaries[diary + 1] else -1
        settings.started += 1
        _advance(sm, warp, now)
    settings.started += settings.skipped
    settings.blocks += 1


@compilable
def _take_turn(sm: Sm, number: int) -> None:
    """Its loop is most of a plain run, where a comparison costs a fifth of `max` or `min`."""
    scheduler, warps = sm.schedulers[number], sm.warps
    now, chosen, pipes = scheduler.next, scheduler.current, scheduler.pipes
    if chosen < 0 or warps[chosen].ready > now or pipes[warps[chosen].pipe] > now:
        best = NEVER  # the soonest and then the youngest, in one number that needs no branch
        slot, stride = number, len(sm.schedulers)
        while slot < len(warps):  # a range with a step would cost a division
            warp, slot = warps[slot], slot + stride
            time = warp.ready if warp.ready > pipes[warp.pipe] else pipes[warp.pipe]
            key = (time - now if time > now else 0) << _RANK_BITS | warp.rank
            best = key if key < best and time < NEVER else best
        if best >> _RANK_BITS:
            scheduler.next = NEVER if best == NEVER else now + (best >> _RANK_BITS)
            return
        chosen = best & _SLOTS - 1
    warp = sm.warps[chosen]
    _go_on(sm, warp, _issue(sm, scheduler, warp, now))


@compilable
def _charge(sm: Sm, warp: Warp, reason: int, since: int, until: int) -> int:
    """Returns the later of the two times."""
    if until <= since:
        return since
    sm.spent[warp.index * _REASONS + reason] += until - since
    if warp.noted >= 0:
        _note(sm, warp, reason, until - since)
    return until


@compilable
def _note(sm: Sm, warp: Warp, reason: int, cycles: int) -> None:
    """The last entry of a full diary gathers the rest of the warp's life."""
    sm.diaries[warp.noted] = warp.index * _REASONS + reason
    sm.diaries[warp.noted + 1] += cycles
    if (warp.noted + 2) % s.DIARY:
        warp.noted += 2


@compilable
def _issue(sm: Sm, scheduler: Scheduler, warp: Warp, now: int) -> int:
    """Returns when the warp's stall ends."""
    step = sm.steps[warp.index]
    could = warp.ready
    if step.interval > 1:  # any other pipe is free again in the next cycle
        could = _charge(sm, warp, s.PIPE, could, scheduler.pipes[step.pipe])
    _charge(sm, warp, s.OTHERS, could, now)
    start = _serve(sm, warp, step, now)
    if step.pipe:  # a full queue holds up what follows
        queued = max(now, start - sm.settings.queue * step.interval)
        scheduler.pipes[step.pipe] = queued + step.interval
    scheduler.next = scheduler.free = max(now + 1, _read_sources(scheduler, warp, step, now))
    scheduler.current = -1 if step.yields else warp.slot
    time = _charge(sm, warp, s.ISSUE, now, now + 1)
    time = _charge(sm, warp, s.STALL, time, now + step.stall)
    return _charge(sm, warp, s.BANKS, time, scheduler.free)


@compilable
def _read_sources(scheduler: Scheduler, warp: Warp, step: Step, now: int) -> int:
    """Each of two banks gives a register a cycle. Returns when the next instruction has room."""
    for entry in range(s.REUSE_ENTRIES):
        if step.sources[entry]:
            tag, bank = warp.slot << 16 | step.sources[entry], entry % 2
            if scheduler.cached[entry] != tag:
                scheduler.banks[bank] = max(scheduler.banks[bank], now) + 1
                scheduler.reads[bank] += 1
            scheduler.cached[entry] = tag if step.reuse >> entry // 2 & 1 else 0
    return max(scheduler.banks[0], scheduler.banks[1]) - _READ_WINDOW + 1


@compilable
def _serve(sm: Sm, warp: Warp, step: Step, now: int) -> int:
    """Raises the instruction's scoreboards. Returns when it leaves its queue."""
    start, done, reason = now, now, s.RESULT
    if step.access >= s.LOAD:
        start, done, reason = _access(sm, warp, step, now)
    elif step.unit:
        runs = sm.trace.passes[warp.next_access] if step.access else 1
        warp.next_access += step.access == s.GUARDED_UNIT
        start = done = carry(sm.links[step.unit], now, runs * WARP_SIZE)
    done += step.latency
    if step.copies:
        warp.copied = max(warp.copied, done)
    if step.commits:
        done, reason = max(done, warp.copied), s.GLOBAL
    if step.read >= 0:
        _raise(warp, step.read, start + sm.settings.source_read, reason)
    if step.write >= 0:
        _raise(warp, step.write, done, reason)
    return start


@compilable
def _raise(warp: Warp, board: int, falls: int, reason: int) -> None:
    if falls > warp.falls[board]:
        warp.falls[board], warp.reasons[board] = falls, reason
    warp.history[board * s.HISTORY + warp.raised[board] % s.HISTORY] = warp.falls[board]
    warp.raised[board] += 1


@compilable
def _access(sm: Sm, warp: Warp, step: Step, now: int) -> tuple[int, int, int]:
    """When it starts and ends, and what a wait for it is charged to."""
    trace, settings, at = sm.trace, sm.settings, warp.next_access
    warp.next_access += 1
    passes, first, count = trace.passes[at], trace.first_sector[at], trace.sector_count[at]
    size = passes * PASS_BYTES
    if count:
        size = max(size, settings.memory_bytes, _tag_bytes(sm, first, count))
    start = carry(sm.links[s.L1], now, size)
    served = start + max(passes - 1, 0) * PASS_BYTES * sm.links[s.L1].pace // s.TICKS
    done, block = served + (settings.l1 if count else settings.shared), warp.block
    for place in range(first, first + count):
        sector, brought = trace.sectors[place] >> ORIGIN_BITS, trace.sectors[place] & _ORIGIN
        if sector < 0:
            sector = settings.local_first + warp.slot * settings.local_sectors + ~sector
        if step.access == s.LOAD:
            done = max(done, load(sm, start, sector, brought, block))
        elif step.access != s.STORE:
            done = max(done, load_from_l2(sm, start, sector, brought))
        if step.access >= s.STORE:
            warp.stored = store(sm, start, sector, brought)
    return start, done, s.GLOBAL if count else s.SHARED


@compilable
def _tag_bytes(sm: Sm, first: int, count: int) -> int:
    """L1 looks up two lines in one pass, and more at four a pass after a pass's delay."""
    lines, sectors = 1, sm.trace.sectors
    for place in range(first + 1, first + count):
        lines += (sectors[place] ^ sectors[place - 1]) // (LINE_SECTORS << ORIGIN_BITS) != 0
    return PASS_BYTES + lines * PASS_BYTES // 4 if lines > 2 else 0


@compilable
def _go_on(sm: Sm, warp: Warp, now: int) -> None:
    """After an issue: moves the warp on, then whatever its barrier or its exit sets free."""
    settings = sm.settings
    if _advance(sm, warp, now):
        return
    slot = warp.slot // settings.per_block
    block, first = sm.blocks[slot], slot * settings.per_block
    meeting = warp.meeting
    if meeting >= 0 and not sm.met[meeting]:
        for place in range(first, first + settings.per_block):
            if sm.warps[place].meeting == meeting:
                now = max(now, sm.warps[place].arrived)
        for place in range(first, first + settings.per_block):
            other = sm.warps[place]
            if other.meeting == meeting:
                other.meeting = -1
                _advance(sm, other, _charge(sm, other, s.BARRIER, other.arrived, now))
    if not block.running:
        _start_block(sm, slot, block.time, settings.block_start)


@compilable
def _advance(sm: Sm, warp: Warp, now: int) -> bool:
    """Moves a warp to its next instruction. False if it has come to a barrier or to its end."""
    warp.ready = NEVER
    if warp.index + 1 < warp.stop:
        warp.index += 1
    elif warp.next_run == sm.trace.first_run[warp.number + 1]:
        _exit(sm, warp, now)
        return False
    else:
        start, stop = sm.trace.starts[warp.next_run], sm.trace.stops[warp.next_run]
        warp.next_run += 1
        if start < 0:  # a barrier for `stop` warps; its count wraps to 0 with the last
            warp.meeting, warp.arrived = ~start, now
            sm.met[~start] = (sm.met[~start] + 1) % stop
            return False
        if start != warp.index + 1:
            now = _charge(sm, warp, s.BRANCH, now, now + sm.settings.taken_branch)
        warp.index, warp.stop = start, stop
    _prepare(sm, warp, now)
    return True


@compilable
def _exit(sm: Sm, warp: Warp, now: int) -> None:
    block = sm.blocks[warp.slot // sm.settings.per_block]
    block.running -= 1
    block.time = max(block.time, now, warp.stored)
    sm.settings.end = max(sm.settings.end, now)


@compilable
def _prepare(sm: Sm, warp: Warp, now: int) -> None:
    """Finds when the warp's next instruction is fetched and its waits are over."""
    step, number = sm.steps[warp.index], warp.scheduler
    if warp.line != warp.index // s.LINE:
        warp.line = warp.index // s.LINE
        now = _charge(sm, warp, s.FETCH, now, fetch(sm, number, warp.line, now))
    if step.waits:
        for board in range(SCOREBOARDS):
            if step.waits >> board & 1:
                now = _charge(sm, warp, warp.reasons[board], now, warp.falls[board])
    if step.counted >= 0 and warp.raised[step.counted] > step.count:
        last = (warp.raised[step.counted] - step.count - 1) % s.HISTORY
        falls = warp.history[step.counted * s.HISTORY + last]
        now = _charge(sm, warp, warp.reasons[step.counted], now, falls)
    warp.ready, warp.pipe = now, step.pipe
    scheduler = sm.schedulers[number]
    scheduler.next = min(scheduler.next, max(now, scheduler.free))
