"""A trained, calibrated model."""

import dataclasses
import functools
import itertools
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

import mmossar
from mmossar.formats import Clip
from mmossar.formats.safe.bounded import MALFORMED
from mmossar.runtime import archive
from mmossar.runtime.clusters import Group, cluster
from mmossar.runtime.detector import Detector
from mmossar.runtime.event_clips import unknown_events
from mmossar.runtime.explanations import NO_TEMPLATES, Explanation, explain
from mmossar.runtime.graph import MAX_VALUES, UNREADABLE, Graph, Session
from mmossar.runtime.hints import likely_causes
from mmossar.runtime.inputs import Inputs
from mmossar.runtime.manifest import MAX_WINDOW, Unsupported, parse, validated
from mmossar.runtime.predictions import Event, Label, Prediction, Span
from mmossar.runtime.segmenter import GRAPH
from mmossar.runtime.stream import Stream
from mmossar.runtime.templates import body_of, read_templates
from mmossar.runtime.tiling import STEPS
from mmossar.runtime.timeline import timeline
from mmossar.skeleton import Layout
from mmossar.utils.checks import check_int_range
from mmossar.utils.errors import InputError

NO_POSE = 'no usable pose'
READ_AHEAD = 8 * MAX_VALUES  # coordinates held at once, to be sorted into batches


class PeopleDropped(UserWarning):
    """A clip shows more people than the model watches."""


class Model:
    """Names known actions and says "unknown" to others. ``fit`` and ``load`` make one.

    Every method's ``layout`` is that of data which does not name its own. It is the model's
    by default; another is converted by the names of its joints. ``columns`` gives the title of a
    table's column for each role, as in ``dict(clip='session')``.

    Attributes:
        manifest: Plain JSON; see :func:`mmossar.runtime.manifest.checked`.
        graph: The ONNX file.
        weights: What ``enroll`` and ``adapt`` start from. Empty if an ONNX file was loaded.
        threads: How many cores the graph may use. By default ``OMP_NUM_THREADS``, or all.
        templates: Each class's mean motion, which ``explain`` needs. Empty if it has none.
    """

    def __init__(
        self,
        manifest: Mapping[str, Any],
        graph: bytes,
        weights: bytes = b'',
        threads: int | None = None,
        templates: bytes = b'',
    ) -> None:
        self.manifest = validated(manifest)
        self.graph, self.weights, self.threads = graph, weights, threads
        self.templates = templates
        self.layout = dataclasses.replace(Layout.of(self.manifest['layout']), dims=self.coords)

    labels = property(lambda self: self.manifest['labels'])
    coords = property(lambda self: self.manifest['coords'])
    people = property(lambda self: self.manifest['people'])
    window = property(lambda self: self.manifest['window'])
    threshold = property(lambda self: self.manifest['threshold'])
    accept = property(lambda self: self.manifest['accept'])
    fps = property(lambda self: self.manifest['fps'])
    upright = property(lambda self: self.manifest['upright'])
    report = property(lambda self: self.manifest['report'])

    def __repr__(self) -> str:
        return f'<Model of {len(self.labels)} classes, {self.layout.name} in {self.coords}-D>'

    def __reduce__(self) -> tuple:
        return Model, (self.manifest, self.graph, self.weights, self.threads, self.templates)

    @functools.cached_property
    def session(self) -> Graph:
        return Graph(self.graph, self.threads)

    @functools.cached_property
    def segmenter(self) -> Session | None:
        """The network that cuts a recording for ``detect``, if the model has one."""
        if not self.manifest['segmenter']:
            return None
        return Session(self.session.constant(GRAPH, len(self.layout.joints), self.coords), 1)

    def save(self, path: str | Path) -> None:
        """Write the model file. A file already there stays whole until the new one is."""
        if Path(path).suffix.lower() == '.onnx':
            raise InputError(
                f'{path}: a model file is not an ONNX file. '
                'Name a .mmossar file, or use `mmossar export`.'
            )
        archive.write(Path(path), self.manifest, self.graph, self.weights, self.templates)

    def predict(
        self,
        clips: Any,
        layout: Any = None,
        columns: Any = None,
        fps: Any = None,
        hints: bool = True,
    ) -> list[Prediction]:
        """Classify each clip, in order. No prediction depends on the other clips.

        Args:
            clips: A list of arrays [T, V, C] or [M, T, V, C], of ``Clip`` objects or of paths;
                or just one. A lone array of four axes is a stack of clips if the model watches
                one person, and otherwise one clip.
            fps: Frames a second, one number or one for each clip, where a clip does not state it.
            hints: Look for the cause of each rejection, which runs that clip up to twice more.
        """
        read = self._clips(clips, layout, columns, fps)
        return [found for found, _ in self._predictions(read, hints)]

    def explain(
        self, clips: Any, layout: Any = None, columns: Any = None, fps: Any = None
    ) -> list[Explanation]:
        """Predict, and name the body parts and moments that differ most from the nearest class."""
        if not self.templates:
            raise InputError(NO_TEMPLATES)
        templates = read_templates(self.templates, self.layout, self.people, len(self.labels))
        classes = {
            label: (body_of(self.layout, self.people, self.manifest, index), templates[index])
            for index, label in enumerate(self.labels)
        }
        read, again = itertools.tee(self._clips(clips, layout, columns, fps))
        return [
            explain(found, clip, *classes[found.nearest])
            for (found, _), clip in zip(self._predictions(read, hints=True), again)
        ]

    def stream(
        self, window: int | None = None, stride: int | None = None, layout: Any = None
    ) -> Stream:
        """Start a live feed. ``window`` is a typical clip's frames, and ``stride`` an eighth."""
        window = _count_or_default('window', window, self.window, MAX_WINDOW)
        stride = _count_or_default('stride', stride, max(1, round(window / STEPS)), MAX_WINDOW)
        predict = functools.partial(self.predict, hints=False)
        return Stream(predict, Inputs(self.layout, layout), window, stride)

    def detect(
        self, recording: Any, fps: float | None = None, layout: Any = None, columns: Any = None
    ) -> Iterator[Event]:
        """Yield each person's events as they end, holding one piece of the recording at a time.

        Args:
            recording: A path, an array [T, V, C] or [M, T, V, C], a ``Recording`` or its pieces,
                or an iterable of frames.
            fps: Frames a second, if the recording does not state them.
        """
        detector = Detector(self, Inputs(self.layout, layout, columns), fps)
        return detector.run(recording)

    def detector(self, fps: float | None = None, layout: Any = None) -> Detector:
        """Start a live feed, which gives the events of ``detect`` as they are decided."""
        return Detector(self, Inputs(self.layout, layout), fps)

    def timeline(
        self, recording: Any, window: int | None = None, layout: Any = None, columns: Any = None
    ) -> Iterator[Span]:
        """Cover every frame in order: the main actor's events, and unknown spans between them.

        Args:
            recording: As in ``detect``.
            window: A typical action's frames, if the recording does not state its frame rate and
                that is not the training clips'.
        """
        typical = _count_or_default('window', window, self.window, MAX_WINDOW)
        pieces = Inputs(self.layout, layout, columns).pieces(recording, typical)
        return timeline(self, pieces, window and typical / self.window)

    def discover(
        self,
        clips: Any,
        layout: Any = None,
        columns: Any = None,
        *,
        events: bool = False,
        fps: float | None = None,
    ) -> list[Group]:
        """Cluster the clips that ``predict`` rejects, the largest cluster first.

        Args:
            events: ``clips`` is a recording or a list of them. Cluster their unknown events.
            fps: Frames a second, of the data that does not state them.
        """
        inputs, found = Inputs(self.layout, layout, columns), list[Event]()
        if events:
            pairs = list(unknown_events(self, inputs, clips, fps))
            found, clips = [event for event, _ in pairs], [clip for _, clip in pairs]
        read = inputs.clips(clips, self.people, fps)
        rejected = [
            (index, prediction, features)
            for index, (prediction, features) in enumerate(self._predictions(read))
            if (events or prediction.label is None) and not prediction.reason
        ]
        if not rejected:
            return []
        indices, predictions, features = zip(*rejected)
        return [
            Group(
                [predictions[row].name for row in rows],
                [indices[row] for row in rows],
                Counter(predictions[row].nearest for row in rows).most_common(1)[0][0],
                [found[indices[row]] for row in rows if events],
            )
            for rows in cluster(np.array(features, np.float64))
        ]

    def enroll(self, label: Label, clips: Any, layout: Any = None, fps: Any = None) -> 'Model':
        """Add a class to this model from a few clips, with no training, and return the model.

        It needs torch. ``mmossar.enroll(model, label, clips)`` makes a new model instead.
        """
        grown = mmossar.enroll(self, label, list(self._clips(clips, layout, fps=fps)))
        self.manifest, self.graph, self.weights = grown.manifest, grown.graph, grown.weights
        self.templates = grown.templates
        vars(self).pop('session', None)
        return self

    def adapt(self, clips: Any, labels: Any, unlabelled: Any, **settings: Any) -> 'Model':
        """Return a new model for the site of the ``unlabelled`` clips. See ``mmossar.adapt``."""
        return mmossar.adapt(self, clips, labels, unlabelled, **settings)

    def _clips(
        self, given: Any, layout: Any, columns: Any = None, fps: Any = None
    ) -> Iterator[Clip]:
        return Inputs(self.layout, layout, columns).clips(given, self.people, fps)

    def _predictions(
        self, clips: Iterable[Clip], hints: bool = False
    ) -> Iterator[tuple[Prediction, np.ndarray]]:
        for chunk in _chunks(clips):
            if any(clip.dropped for clip in chunk):
                warnings.warn(
                    f'More people are in view than the model watches ({self.people}). The main '
                    "actors were kept; each prediction's `dropped` counts the others.",
                    PeopleDropped,
                    stacklevel=1,
                )
            for message in dict.fromkeys(text for clip in chunk for text in clip.warnings):
                warnings.warn(message, stacklevel=1)
            outputs = self.session(
                [clip.poses[:0] if clip.skip else clip.poses for clip in chunk],
                [clip.fps or 0 for clip in chunk],
            )
            rejected = [
                n for n, each in enumerate(outputs) if hints and each.usable and not each.known
            ]
            causes = likely_causes(
                self.session, self.manifest, self.layout, [chunk[n] for n in rejected]
            )
            hinted = dict(zip(rejected, causes))
            for row, (clip, output) in enumerate(zip(chunk, outputs)):
                nearest = self.labels[output.nearest]
                label = nearest if output.known else None
                reason = None if output.usable else clip.skip or NO_POSE
                found = clip.name, label, nearest, output.score, reason, clip.dropped
                yield Prediction(*found, hint=hinted.get(row)), output.features


def _chunks(clips: Iterable[Clip]) -> Iterator[list[Clip]]:
    chunk, size = [], 0
    for clip in clips:
        chunk.append(clip)
        size += clip.poses.size
        if size >= READ_AHEAD:
            yield chunk
            chunk, size = [], 0
    yield chunk


def _count_or_default(name: str, value: Any, default: int, most: int) -> int:
    return default if value is None else check_int_range(name, value, 1, most)


def load(path: str | Path, threads: int | None = None) -> Model:
    """Open a model file, or an ONNX file that ``mmossar export`` wrote. No code in it runs.

    ``threads`` is how many cores it may use: by default ``OMP_NUM_THREADS``, or all.
    """
    path, threads = Path(path), _count_or_default('threads', threads, 0, 1024)
    if not path.is_file():
        raise InputError(f'There is no model file at {path}. `mmossar fit` writes one.')
    try:
        if archive.is_archive(path):
            manifest, graph, weights, templates = archive.read(path)
            model = Model(manifest, graph, weights, threads, templates)
            if templates:
                read_templates(templates, model.layout, model.people, len(model.labels))
        else:
            graph = archive.read_graph(path)
            session = Graph(graph, threads)
            model = Model(parse(session.manifest), graph, b'', threads)
            model.session = session
        shape = len(model.layout.joints), model.coords
        model.predict([np.zeros((1, *shape))])
        if model.segmenter:
            list(model.detect(np.random.default_rng(0).random((1, *shape))))
        inner = parse(model.session.manifest)
        if (len(inner['labels']), inner['threshold']) != (len(model.labels), model.threshold):
            raise ValueError("its manifest's labels or threshold are not those of its graph")
    except Unsupported as error:
        raise InputError(f'{path}: {error}') from None
    except (*MALFORMED, *UNREADABLE) as error:
        raise InputError(
            f'{path} is not a whole mmossar model: {_cause(error)}. Copy it again, or make one '
            'with `mmossar fit`; `mmossar export` makes one of a checkpoint.'
        ) from None
    return model


def _cause(error: Exception) -> str:
    if isinstance(error, BadZipFile):
        return 'it is cut short or damaged'
    if isinstance(error, UNREADABLE):
        detail = ' '.join(str(error).split(' : ', 3)[-1].split())
        return f'ONNX Runtime cannot run it ({detail[:200].rstrip(".")})'
    return str(error).rstrip('.')[:200]
