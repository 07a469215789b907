"""The two ways in which a fatbin compresses an entry, each named by its flag."""

from functools import lru_cache

import lz4.block
import zstandard

from sassopt.errors import InputError

LZ4, ZSTD = 0x2000, 0x8000
# They beat NVIDIA's defaults, which is what makes room.
_LZ4_LEVEL, _ZSTD_LEVEL = 12, 17
_SLOW_ZSTD_LEVEL = 19  # three times the time, for up to 5% less
# `-compress-mode=size`, as in PyTorch, is level 19. The last level gains up to 1% on that.
_LAST_ZSTD_LEVEL, _LAST_GAIN = 22, 0.01
_WINDOW_LOG = 23  # that of level 19, so that a driver needs no more memory to unpack it


def decompressed(data: memoryview, method: int, size: int) -> bytes:
    """Never allocates more than `size`, whatever the data claims."""
    result = b""
    try:
        if method == LZ4:
            result = lz4.block.decompress(data, uncompressed_size=size)
        elif zstandard.frame_content_size(data) in (size, -1):
            result = zstandard.decompress(data, max_output_size=size)
    except (lz4.block.LZ4BlockError, zstandard.ZstdError) as error:
        raise InputError("its compressed data is damaged") from error
    if len(result) != size:
        raise InputError(f"it is damaged: it does not decompress to its stated {size} bytes")
    return result


@lru_cache(maxsize=256)  # a file is rebuilt several times if some edit has to be left out
def compressed(data: bytes, method: int, room: int = 0) -> bytes:
    """It tries harder if the result takes more than `room`."""
    if method == ZSTD:
        return _zstd_frame(data, room)
    block: bytes = lz4.block.compress(
        data, mode="high_compression", compression=_LZ4_LEVEL, store_size=False
    )
    return block


def _zstd_frame(data: bytes, room: int) -> bytes:
    frame = zstandard.compress(data, _ZSTD_LEVEL)
    if len(frame) > room:
        frame = min(frame, zstandard.compress(data, _SLOW_ZSTD_LEVEL), key=len)
    if room < len(frame) <= room * (1 + _LAST_GAIN):
        last = zstandard.ZstdCompressionParameters.from_level(
            _LAST_ZSTD_LEVEL, source_size=len(data), window_log=_WINDOW_LOG
        )
        frame = min(
            frame, zstandard.ZstdCompressor(compression_params=last).compress(data), key=len
        )
    return frame
