"""Listens to the shim in each process of a recorded program. native/recorder.c is the other end."""

import math
import re
import struct
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import compress
from pathlib import Path
from typing import NamedTuple

from sassopt.binary.load import load_module
from sassopt.binary.model import Function, Variable
from sassopt.commands.sources import SourceFiles, parameter_names
from sassopt.emulator.link import needed_pieces
from sassopt.errors import Fault, InputError, Unsupported, contained
from sassopt.inputs.arguments import ADDRESS_BYTES, Argument
from sassopt.inputs.launch import MAX_THREADS, Launch
from sassopt.programs.attributes import Attributes, attributes_at
from sassopt.programs.code import cubin_for, packed_parameters, read_mask, uses_module_state
from sassopt.programs.recency import Recency
from sassopt.programs.recording import digest_of
from sassopt.programs.remote_gpu import RemoteGpu
from sassopt.programs.snapshot import TooLarge, snapshot
from sassopt.programs.store import Store
from sassopt.programs.tallies import Kernel, Kind
from sassopt.programs.tracing import traced
from sassopt.programs.wire import FIRST_KIND, Gone, Message, Process

_SAVE_SECONDS = 5
_MOST_PENDING = 1 << 14  # launches whose times are awaited
_UNSEEN = "the driver gave it to the program in a way that sassopt does not follow"
_FAILURES = Unsupported, InputError, Fault


class _Code(NamedTuple):
    digest: str | None
    cubin: bytes = b""
    cubin_digest: str | None = None
    functions: Mapping[str, Function] = {}
    problem: str | None = None


class _Loaded(NamedTuple):
    """A kernel in one process."""

    kernel: Kernel
    owner: int = 0  # its module or library
    is_library: bool = False


class _Launch(NamedTuple):
    loaded: _Loaded
    kind: Kind
    parameters: bytes | None  # packed
    addresses: Sequence[int]  # among them


class Recorder:
    def __init__(self, store: Store, is_emulated: bool) -> None:
        self.store, self.is_emulated = store, is_emulated
        self.lock = threading.Lock()  # of the store and its tallies
        self._code: dict[tuple[str, int], _Code] = {}
        self._saved = time.monotonic()

    def converse(self, process: Process) -> None:
        conversation = _Conversation(self, process)
        while True:
            message = process.receive()
            conversation.handlers[message.kind - FIRST_KIND](message)
            if time.monotonic() > self._saved + _SAVE_SECONDS:
                with self.lock, suppress(InputError):  # the last save reports a full disk
                    self.store.save()
                    self._saved = time.monotonic()

    def code(self, image: bytes, sm: int) -> _Code:
        if not image:
            return _Code(None, problem="the driver compiles it, from PTX or the like")
        if (key := (digest_of(image), sm)) not in self._code:
            try:
                with contained():
                    cubin = cubin_for(image, sm, takes_any=self.is_emulated)
                    functions = {f.name: f for f in load_module(cubin).functions}
                self._code[key] = _Code(key[0], cubin, digest_of(cubin), functions)
            except _FAILURES as error:
                self._code[key] = _Code(key[0], problem=str(error))
        return self._code[key]

    def kernel(self, name: str, code: _Code, image_bytes: int, sm: int) -> Kernel:
        with self.lock:
            if not (kernel := self.store.kernels.get((name, code.digest, sm))):
                kernel = self.store.kernels[name, code.digest, sm] = Kernel(
                    name=name,
                    number=len(self.store.kernels) + 1,
                    image=code.digest,
                    image_bytes=image_bytes,
                    sm=sm,
                    cubin=code.cubin,
                    cubin_digest=code.cubin_digest,
                    function=code.functions.get(name),
                )
                if kernel.function:
                    kernel.read_mask = read_mask(kernel.function)
                    kernel.uses_module_state = uses_module_state(kernel.function)
                else:
                    kernel.left_out = code.problem or "its cubin has no such function"
        return kernel


class _Conversation:
    def __init__(self, recorder: Recorder, process: Process) -> None:
        self._recorder, self._process = recorder, process
        self._store, self._lock = recorder.store, recorder.lock
        self._images: dict[tuple[int, int], _Code] = {}
        self._kernels: dict[int, _Loaded] = {}
        self._graphs: dict[int, list[_Launch | None]] = {}
        self._pending: dict[int, Sequence[_Launch]] = {}
        self._recency = Recency()
        self.handlers: Sequence[Callable[[Message], None]] = (  # in the order of recorder.c
            self._new_kernel, self._offer, self._launched, self._node_count, self._node,
            self._graph_offer, self._graph_launched, self._time,
        )  # fmt: skip

    def _new_kernel(self, message: Message) -> None:
        """Answers with the places of its parameters."""
        key, image, address, size, owner, is_library, places, room, *_ = message.words
        if (image, sm := RemoteGpu(self._process).sm()) not in self._images:
            content = self._process.read(address, size) if address else b""
            self._images[image, sm] = self._recorder.code(content, sm)
        name = message.payload.decode(errors="replace")
        kernel = self._recorder.kernel(name, self._images[image, sm], size, sm)
        self._kernels[key] = _Loaded(kernel, owner, bool(is_library))
        layout = packed_parameters(kernel.function)[:room] if kernel.function else []
        self._process.write(places, b"".join(struct.pack("<2I", *place) for place in layout))
        end = max((offset + length for offset, length in layout), default=0)
        self._process.answer(len(layout), end + -end % ADDRESS_BYTES)

    def _launch_in(self, message: Message) -> _Launch:
        if not (loaded := self._kernels.get(message.words[0])):
            loaded = _Loaded(self._recorder.kernel("(unknown)", _Code(None, problem=_UNSEEN), 0, 0))
        size = len(message.payload) // 9 * 8
        parameters, are_pointers = message.payload[:size], message.payload[size:]
        pointers = b"".join(b"\xff" * 8 if flag else bytes(8) for flag in are_pointers)
        mask = loaded.kernel.read_mask & ~int.from_bytes(pointers, "little")
        values = (int.from_bytes(parameters, "little") & mask).to_bytes(size, "little")
        with self._lock:
            kind = loaded.kernel.kind(message.words[1:8], values)
        is_known = size or not (loaded.kernel.function and loaded.kernel.function.parameters)
        words = struct.unpack(f"<{size // 8}Q", parameters)
        addresses = list(compress(words, are_pointers))
        return _Launch(loaded, kind, parameters if is_known else None, addresses)

    def _offer(self, message: Message) -> None:
        stream, address, count, is_cooperative = message.words[8:12]
        attributes = attributes_at(self._process, address, count)
        attributes = attributes._replace(is_cooperative=True) if is_cooperative else attributes
        self._consider(self._launch_in(message), stream, attributes, self._recency)
        self._process.answer()

    def _launched(self, message: Message) -> None:
        self._count(message, [self._launch_in(message)])

    def _node_count(self, message: Message) -> None:
        self._graphs[message.words[0]] = [None] * message.words[1]
        if not message.words[1]:
            del self._graphs[message.words[0]]

    def _node(self, message: Message) -> None:
        graph, index = message.words[8:10]
        if index < len(nodes := self._graphs.get(graph, [])):
            nodes[index] = self._launch_in(message)

    def _nodes_of(self, message: Message) -> list[_Launch]:
        return [node for node in self._graphs.get(message.words[0], []) if node]

    def _graph_offer(self, message: Message) -> None:
        """A node meets memory as the graph's last run left it, which is typical from the second."""
        recency = Recency(self._recency.uses)
        for node in self._nodes_of(message):
            self._consider(node, message.words[1], Attributes(), recency)
            recency.uses.append((node.kind, node.addresses))
        self._process.answer()

    def _graph_launched(self, message: Message) -> None:
        self._count(message, self._nodes_of(message))

    def _count(self, message: Message, launches: Sequence[_Launch]) -> None:
        self._recency.uses.extend((launch.kind, launch.addresses) for launch in launches)
        self._pending[message.words[-1]] = launches
        if len(self._pending) > _MOST_PENDING:
            del self._pending[next(iter(self._pending))]
        with self._lock:
            for loaded, kind, *_ in launches:
                loaded.kernel.launches += 1
                kind.launches += 1

    def _time(self, message: Message) -> None:
        """A graph has one time, which its kernels share by their numbers of instructions."""
        launches = self._pending.pop(message.words[0], ())
        weights = [kind.work or math.prod(kind.shape[:6]) or 1 for _, kind, *_ in launches]
        unit = message.words[1] / 1000 / (sum(weights) or 1)
        with self._lock:
            for (loaded, kind, *_), weight in zip(launches, weights, strict=True):
                for tally in (loaded.kernel, kind):
                    tally.timed += 1
                    tally.timed_microseconds += unit * weight

    def _consider(
        self, launch: _Launch, stream: int, attributes: Attributes, recency: Recency
    ) -> None:
        kernel, kind = launch.loaded.kernel, launch.kind
        with self._lock:
            if not self._store.wants(kernel, kind):
                return
            self._store.note_attempt(kernel, kind)
        try:
            with contained():
                kept = self._snapshot(launch, attributes, RemoteGpu(self._process, stream), recency)
                with self._lock:
                    self._store.keep(kernel, kind, kept)
        except TooLarge as error:
            kind.size = kind.size if kind.folder else error.size
            self._store.note_too_large(kernel, error.size)
        except _FAILURES as error:
            if isinstance(error.__cause__, Gone):
                raise Gone from None
            kernel.failures += 1
            kernel.left_out = f"{'it faults in the emulator: ' * isinstance(error, Fault)}{error}"

    def _snapshot(
        self, launch: _Launch, attributes: Attributes, gpu: RemoteGpu, recency: Recency
    ) -> Launch:
        (kernel, owner, is_library), shape = launch.loaded, launch.kind.shape
        function = kernel.function
        assert function
        if launch.parameters is None:
            raise Unsupported("its arguments are passed in a way that sassopt does not know")
        if not 0 < math.prod(shape[:6]) <= MAX_THREADS:
            raise Unsupported(f"a launch file holds at most {MAX_THREADS} threads")
        gpu.wait()

        def values(wanted: Sequence[Variable]) -> tuple[Argument, ...]:
            found = ((v.name, gpu.variable(owner, is_library, v.name)) for v in wanted)
            return tuple(Argument(name, "uint8", content) for name, content in found if content)

        arguments = tuple(
            Argument(name, "uint8", launch.parameters[offset : offset + size])
            for name, (offset, size) in zip(
                _names(function), packed_parameters(function), strict=True
            )
        )
        constants = variables = tuple[Argument, ...]()
        if kernel.uses_module_state:
            constants = values(function.variables)
            variables = values([v for p in needed_pieces(function).values() for v in p.variables])
        raw = Launch(
            Path("its launch"), function.name, shape[:3], shape[3:6], shape[6], arguments,
            constants, variables=variables, cluster=attributes.cluster,
            cooperative=attributes.is_cooperative,
        )  # fmt: skip
        trace = traced(function, raw, gpu)
        launch.kind.work = trace.work
        return snapshot(function, trace, gpu, self._store.budget, recency)


def _names(function: Function) -> list[str]:
    """The source's, if it is at hand, and they cannot clash with those of a snapshot's buffers."""
    names = parameter_names(function, SourceFiles(Path.cwd()))
    if names and not any(re.fullmatch(r"m\d+", name) for name in names):
        return names
    return [f"p{number}" for number in range(len(function.parameters))]
