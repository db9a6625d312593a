"""Measure a model on labelled clips, or on recordings and their intervals."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from mmossar.engine.recordings import as_intervals, is_timed
from mmossar.engine.training_data import as_list, one_each
from mmossar.evaluation.detections import evaluate_recordings
from mmossar.evaluation.predictions import evaluate_predictions
from mmossar.formats import Clip, Recording, read_annotated, read_labelled
from mmossar.poses.clips import to_recording
from mmossar.poses.intervals import in_frames
from mmossar.runtime import Model, Prediction, load
from mmossar.runtime.inputs import Inputs, paired_with_rates
from mmossar.runtime.labels import class_of
from mmossar.utils.errors import InputError
from mmossar.utils.files import check_writable, write_text

PAGES = ('.html', '.htm')


def evaluate(
    model: Model | str | Path,
    clips: Any,
    labels: Any = None,
    *,
    layout: Any = None,
    columns: Any = None,
    fps: Any = None,
    report: str | Path | None = None,
    trimmed: bool = False,
    background: Sequence[Any] | None = None,
) -> dict[str, Any]:
    """Compare a model's predictions with true labels. A label that it lacks is an unknown action.

    Args:
        model: A model, its file, or an exported ONNX file. It is not changed.
        clips: A list of arrays, ``Clip`` objects or files; or, with no ``labels``, the path of
            labelled data as ``mmossar fit`` takes it.
        labels: A string or a number for each clip, or None for one of an unknown action. For an
            untrimmed recording, its intervals as ``fit`` takes them.
        layout: That of clips which do not name their own, if it is not the model's.
        columns: The title of a table's column for each role, as in ``dict(clip='session')``.
        fps: Frames a second, one number or one for each clip, where a clip does not state it.
        report: An HTML page to write, which also shows the mistakes.
        trimmed: Use the intervals at a path as clips, since the rest is not all background.
        background: The labels at a path that mean no action, if their names do not say so.

    Returns:
        Plain JSON, with figures in per cent or None where they are undefined: ``known_clips``,
        ``unknown_clips``, ``left_out``, ``threshold``, ``known_accepted``, ``known_correct``,
        ``unknown_rejected``, ``metrics``, ``classes``, ``confusions``, ``thresholds``,
        ``mistakes`` and ``notes``. Recordings give ``recordings``, ``known_events``,
        ``unknown_events``, ``threshold``, ``overlap``, ``f1``, ``precision``, ``recall``,
        ``unknown_f1``, ``overlaps``, ``false_alarms``, ``background_minutes``,
        ``false_alarms_per_minute``, ``live_f1``, ``delay_frames``, ``delay_seconds``,
        ``classes``, ``timelines`` and ``notes``.
    """
    if report is not None:
        if Path(report).suffix.lower() not in PAGES:
            raise InputError(f'The report {report} is a web page. End its name in .html.')
        check_writable(Path(report))
    model = model if isinstance(model, Model) else load(model)
    inputs, is_path = Inputs(model.layout, layout, columns), isinstance(clips, str | os.PathLike)
    if is_path and labels is None:
        recordings, clips = _read(model, Path(clips), inputs, fps, trimmed, background)
        labels = [clip.label for clip in clips]
    else:
        given, labels = [clips] if is_path else as_list(clips, 'clips'), as_list(labels, 'labels')
        if any(map(is_timed, labels)):
            recordings, clips = list(_annotated(given, labels, inputs, fps)), []
        else:
            recordings, clips = [], list(inputs.clips(given, model.people, fps))
            labels = one_each(labels, 'label', clips, optional=True)
    if recordings:
        return _of_recordings(model, recordings, clips, layout, report)
    result = evaluate_predictions(model, _predict(model, clips), labels)
    if report is not None:
        from mmossar.visualization.evaluation import evaluation_page

        write_text(Path(report), evaluation_page(result, model, clips))
    return result


def _read(
    model: Model, data: Path, inputs: Inputs, fps: Any, trimmed: bool, background: Any
) -> tuple[list[Recording], list[Clip]]:
    def is_class(label: Any) -> bool:
        return class_of(label, model.labels) >= 0

    hints: dict[str, Any] = dict(fps=fps, columns=inputs.columns, is_class=is_class)
    if trimmed:
        return [], read_labelled(data, inputs.stated, **hints)[0]
    return read_annotated(data, inputs.stated, background=background, **hints)[:2]


def _annotated(given: list, labels: list, inputs: Inputs, fps: Any) -> Iterator[Recording]:
    if not (len(given) == len(labels) and all(map(is_timed, labels))):
        raise InputError(
            f'There are {len(given):,} recordings and {sum(map(is_timed, labels)):,} lists of '
            'intervals. Give one for each recording.'
        )
    for index, (source, rate) in enumerate(paired_with_rates(given, fps, 'recording')):
        recording = to_recording(inputs.whole(source, str(index)), rate)
        intervals = in_frames(recording, as_intervals(labels[index], recording))
        yield replace(recording, intervals=intervals)


def _of_recordings(
    model: Model, recordings: list[Recording], clips: list[Clip], layout: Any, report: Any
) -> dict[str, Any]:
    if len({each.name for each in recordings}) < len(recordings):
        recordings = [
            replace(each, name=f'{each.name}[{at}]') for at, each in enumerate(recordings)
        ]
    result = evaluate_recordings(model, recordings, layout)
    if count := sum(not clip.skip for clip in clips):
        result['notes'].append(f'{count:,} trimmed clips are left out. --trimmed evaluates them.')
    if report is not None:
        from mmossar.visualization.detections import detections_page

        write_text(Path(report), detections_page(result, model))
    return result


def _predict(model: Model, clips: Sequence[Clip]) -> list[Prediction]:
    """Unlike ``predict``, it takes a file with no frames as one more clip to leave out."""
    found = iter(model.predict([clip for clip in clips if not clip.skip]))
    return [
        Prediction(clip.name, None, '', 0.0, clip.skip, 0) if clip.skip else next(found)
        for clip in clips
    ]
