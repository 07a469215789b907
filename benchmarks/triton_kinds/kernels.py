"""Softmax, layer norm, matmul and attention, written the way Triton's tutorials teach."""

import triton
import triton.language as tl


@triton.jit
def softmax(out, x, columns, BLOCK: tl.constexpr):
    """One program for each row, which it holds whole."""
    column = tl.arange(0, BLOCK)
    at, inside = tl.program_id(0) * columns + column, column < columns
    row = tl.load(x + at, mask=inside, other=-float("inf"))
    weights = tl.exp(row - tl.max(row, axis=0))
    tl.store(out + at, weights / tl.sum(weights, axis=0), mask=inside)


@triton.jit
def layer_norm(out, x, gain, bias, columns, epsilon, BLOCK: tl.constexpr):
    """Three sweeps over a row of halves: for the mean, the variance and the result."""
    row = tl.program_id(0) * columns
    sums = tl.zeros([BLOCK], tl.float32)
    for first in range(0, columns, BLOCK):
        column = first + tl.arange(0, BLOCK)
        sums += tl.load(x + row + column, mask=column < columns, other=0.0).to(tl.float32)
    mean = tl.sum(sums, axis=0) / columns
    squares = tl.zeros([BLOCK], tl.float32)
    for first in range(0, columns, BLOCK):
        column = first + tl.arange(0, BLOCK)
        value = tl.load(x + row + column, mask=column < columns, other=0.0).to(tl.float32)
        centred = tl.where(column < columns, value - mean, 0.0)
        squares += centred * centred
    scale = 1 / tl.sqrt(tl.sum(squares, axis=0) / columns + epsilon)
    for first in range(0, columns, BLOCK):
        column = first + tl.arange(0, BLOCK)
        inside = column < columns
        value = tl.load(x + row + column, mask=inside, other=0.0).to(tl.float32)
        scaled = (value - mean) * scale * tl.load(gain + column, mask=inside)
        tl.store(out + row + column, scaled + tl.load(bias + column, mask=inside), mask=inside)


@triton.jit
def matmul(out, a, b, m, n, k, TILE: tl.constexpr, DEPTH: tl.constexpr, GROUP: tl.constexpr):
    """One program for each tile. Tiles go down a group of rows first, for the cache's sake."""
    in_group = GROUP * tl.cdiv(n, TILE)
    top = tl.program_id(0) // in_group * GROUP
    height = min(tl.cdiv(m, TILE) - top, GROUP)
    place = tl.program_id(0) % in_group
    rows = (top + place % height) * TILE + tl.arange(0, TILE)
    columns = place // height * TILE + tl.arange(0, TILE)
    inner = tl.arange(0, DEPTH)
    left = a + (rows % m)[:, None] * k + inner[None, :]
    right = b + inner[:, None] * n + (columns % n)[None, :]
    sums = tl.zeros((TILE, TILE), tl.int32 if a.dtype.element_ty.is_int() else tl.float32)
    for step in range(tl.cdiv(k, DEPTH)):
        inside = inner < k - step * DEPTH
        x = tl.load(left, mask=inside[None, :], other=0)
        y = tl.load(right, mask=inside[:, None], other=0)
        sums = tl.dot(x, y, sums, out_dtype=sums.dtype)
        left += DEPTH
        right += DEPTH * n
    inside = (rows < m)[:, None] & (columns < n)[None, :]
    tl.store(out + rows[:, None] * n + columns[None, :], sums, mask=inside)


@triton.jit
def attention(out, q, k, v, keys, TILE: tl.constexpr, WIDTH: tl.constexpr):
    """Fused attention: a running softmax, whose weights are the left factor of a second dot."""
    cells = tl.arange(0, TILE)[:, None] * WIDTH + tl.arange(0, WIDTH)[None, :]
    own = tl.program_id(0) * TILE * WIDTH + cells
    queries = tl.load(q + own)
    peak = tl.full([TILE], -float("inf"), tl.float32)
    total, sums = tl.zeros([TILE], tl.float32), tl.zeros([TILE, WIDTH], tl.float32)
    for first in range(0, keys, TILE):
        scores = tl.dot(queries, tl.load(k + first * WIDTH + cells).T)
        higher = tl.maximum(peak, tl.max(scores, axis=1))
        weights, fade = tl.exp(scores - higher[:, None]), tl.exp(peak - higher)
        total = total * fade + tl.sum(weights, axis=1)
        values = tl.load(v + first * WIDTH + cells)
        sums = tl.dot(weights.to(tl.float16), values, sums * fade[:, None])
        peak = higher
    tl.store(out + own, sums / total[:, None])


@triton.jit
def sparse(out, mask, data, STEPS: tl.constexpr, BLOCK: tl.constexpr):
    """Not from a tutorial: a chain that is wasted where the mask is zero, for the hook."""
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(data + at)
    for _ in tl.static_range(STEPS):
        x = x * x + 3
    tl.store(out + at, tl.load(mask + at) * x)
