"""A model's ONNX graph, run on clean clips in batches."""

import ctypes
import itertools
import os
import weakref
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import onnxruntime
from onnxruntime.capi import onnxruntime_pybind11_state as errors

import mmossar
from mmossar.runtime.manifest import Unsupported
from mmossar.utils.processes import default_threads

INPUT, RATES = 'keypoints', 'fps'
OUTPUTS = ['class', 'score', 'known', 'usable', 'features']
METADATA = 'mmossar'

MAX_WORKERS = 8
MAX_BATCH = 16  # clips
MAX_VALUES = 2**20  # coordinates in a batch, unless one clip has more
MAX_PADDING = 2  # a batch's longest clip over its shortest

# What ONNX Runtime raises on bytes that are not a graph it can run.
UNREADABLE = (
    *(errors.EngineError, errors.EPFail, errors.Fail, errors.InvalidArgument, errors.InvalidGraph),
    *(errors.InvalidProtobuf, errors.NoModel, errors.NoSuchFile, errors.NotImplemented),
    errors.RuntimeException,
)
# A tensor that lies in another file names it under this key, which follows its length: 8, or the
# last byte of a padded 8. JSON has neither byte, so no label is mistaken for it.
EXTERNAL = (b'\x08location', b'\x00location')

# For a program that imported ONNX Runtime before mmossar could switch its telemetry off.
onnxruntime.disable_telemetry_events()


class GraphOutput(NamedTuple):
    """The graph's outputs for one clip."""

    nearest: int
    score: float
    known: bool
    usable: bool
    features: np.ndarray


class Session:
    """An inference session. ``threads`` defaults to ``OMP_NUM_THREADS``, or else every core."""

    def __init__(self, graph: bytes, threads: int | None = None) -> None:
        if any(key in graph for key in EXTERNAL):
            raise Unsupported(
                'the graph takes weights from another file, so it was not opened. '
                'Use one that `mmossar export` wrote, which holds its own.'
            )
        options = onnxruntime.SessionOptions()
        options.add_session_config_entry('session.load_model_format', 'ONNX')
        options.intra_op_num_threads = threads or default_threads()
        # The graph takes its clips one by one, and a small network cannot fill several cores.
        self.workers = 1 if options.intra_op_num_threads else min(os.cpu_count() or 1, MAX_WORKERS)
        options.log_severity_level = 4  # Failures come back as exceptions.
        # Idle threads that spin would take the cores of a pose estimator beside us.
        options.add_session_config_entry('session.force_spinning_stop', '1')
        self.graph, self._options = graph, options
        self._session: onnxruntime.InferenceSession | None = None
        _GRAPHS.add(self)

    @property
    def session(self) -> onnxruntime.InferenceSession:
        """This process's own session. A forked child opens another on first use."""
        if self._session is None:
            self._session = onnxruntime.InferenceSession(
                self.graph,
                self._options,
                ['CPUExecutionProvider'],
                enable_fallback=False,
                read_config_from_model=False,
            )
        return self._session


class Graph(Session):
    """The session of a model's own graph."""

    def __init__(self, graph: bytes, threads: int | None = None) -> None:
        super().__init__(graph, threads)
        if set(OUTPUTS) - {output.name for output in self.session.get_outputs()} == {'known'}:
            raise Unsupported(
                'the graph has no threshold, and gives scores alone. '
                'Export it again with --threshold, or train with `mmossar fit`.'
            )

    def constant(self, name: str, joints: int, coords: int) -> bytes:
        """An output that holds the bytes of a file."""
        nobody = np.zeros((1, 1, 1, joints, coords), np.float32)
        return self.session.run([name], {INPUT: nobody})[0].tobytes()

    @property
    def takes_rates(self) -> bool:
        return bool(self.session.get_overridable_initializers())

    @property
    def manifest(self) -> str:
        metadata = self.session.get_modelmeta().custom_metadata_map
        if METADATA not in metadata:
            raise ValueError('it is an ONNX file with no labels or layout of ours')
        return metadata[METADATA]

    def __call__(self, clips: Sequence[np.ndarray], rates: Any = None) -> list[GraphOutput]:
        """Run the graph on poses [M, T, V, C] of any M and T, with frame ``rates`` or zeros."""
        session, batched = self.session, list(batches([clip.shape for clip in clips]))
        timed = rates is not None and self.takes_rates

        def run(rows: list[int]) -> list[GraphOutput]:
            inputs = {RATES: np.array([rates[row] for row in rows], np.float32)} if timed else {}
            return _run(session, inputs | {INPUT: pad([clips[row] for row in rows])})

        with ThreadPoolExecutor(self.workers) as pool:
            found = (pool.map if min(self.workers, len(batched)) > 1 else map)(run, batched)
            outputs = dict(zip(itertools.chain(*batched), itertools.chain(*found)))
        return [outputs[row] for row in range(len(clips))]


def _run(session: onnxruntime.InferenceSession, inputs: dict[str, Any]) -> list[GraphOutput]:
    *columns, features = session.run(OUTPUTS, inputs)
    return list(map(GraphOutput, *(column.tolist() for column in columns), features))


def _abandon_inherited_sessions() -> None:
    """Leak the parent's sessions: freeing one would join threads that a fork does not copy."""
    for graph in _GRAPHS:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(graph._session))
        graph._session = None
    # The telemetry's destructor would wait for its own thread too, so skip the C++ destructors.
    if mmossar._TELEMETRY_STARTED and hasattr(libc := ctypes.CDLL(None), 'on_exit'):
        libc.on_exit(libc._exit, None)


_GRAPHS: weakref.WeakSet[Session] = weakref.WeakSet()
if hasattr(os, 'register_at_fork'):
    os.register_at_fork(after_in_child=_abandon_inherited_sessions)


def batches(shapes: Sequence[tuple[int, ...]]) -> Iterator[list[int]]:
    """Group the indices of shapes (M, T, V, C) that have equal M and similar T.

    Example:
        >>> list(batches([(1, 40, 17, 2), (1, 3000, 17, 2), (1, 30, 17, 2), (2, 30, 17, 2)]))
        [[2, 0], [1], [3]]
    """
    rows: list[int] = []
    for row in sorted(range(len(shapes)), key=shapes.__getitem__):
        people, frames, joints, coords = shapes[row]
        if rows and (
            len(rows) == MAX_BATCH
            or people != shapes[rows[0]][0]
            or frames > MAX_PADDING * shapes[rows[0]][1]
            or (len(rows) + 1) * people * frames * joints * coords > MAX_VALUES
        ):
            yield rows
            rows = []
        rows.append(row)
    if rows:
        yield rows


def pad(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Stack arrays whose first two axes differ, with zeros after each and no empty axis."""
    first, second = (max(1, *(array.shape[axis] for array in arrays)) for axis in (0, 1))
    stacked = np.zeros((len(arrays), first, second, *arrays[0].shape[2:]), np.float32)
    for row, array in zip(stacked, arrays):
        row[: array.shape[0], : array.shape[1]] = array
    return stacked
