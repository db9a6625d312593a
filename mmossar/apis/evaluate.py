"""Measure a model on labelled clips."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmossar.engine.training_data import as_list, one_each, set_rates
from mmossar.evaluation.predictions import evaluate_predictions
from mmossar.formats import Clip, read_labelled
from mmossar.runtime import Model, Prediction, load
from mmossar.runtime.inputs import Inputs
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
) -> dict[str, Any]:
    """Compare a model's predictions with true labels. A label that it lacks is an unknown action.

    Args:
        model: A model, its file, or an exported ONNX file. It is not changed.
        clips: A list of arrays, ``Clip`` objects or files; or, with no ``labels``, the path of
            labelled data as ``mmossar fit`` takes it.
        labels: A string or a number for each clip, or None for one of an unknown action.
        layout: That of clips which do not name their own, if it is not the model's.
        columns: The title of a table's column for each role, as in ``dict(clip='session')``.
        fps: Frames a second, one number or one for each clip, where a clip does not state it.
        report: An HTML page to write, which also animates the worst mistakes.

    Returns:
        Plain JSON, with figures in per cent or None where they are undefined: ``known_clips``,
        ``unknown_clips``, ``left_out``, ``threshold``, ``known_accepted``, ``known_correct``,
        ``unknown_rejected``, ``metrics``, ``classes``, ``confusions``, ``thresholds``,
        ``mistakes`` and ``notes``.
    """
    if report is not None:
        if Path(report).suffix.lower() not in PAGES:
            raise InputError(f'The report {report} is a web page. End its name in .html.')
        check_writable(Path(report))
    model = model if isinstance(model, Model) else load(model)
    if isinstance(clips, str | os.PathLike) and labels is None:
        clips = _read(model, Path(clips), layout, columns, fps)
        labels = [clip.label for clip in clips]
    else:
        given = [clips] if isinstance(clips, str | os.PathLike) else as_list(clips, 'clips')
        clips = list(Inputs(model.layout, layout, columns).clips(given, model.people))
        labels = one_each(labels, 'label', clips, optional=True)
        set_rates(clips, fps)
    predictions = _predict(model, clips)
    result = evaluate_predictions(model, predictions, labels)
    if report is not None:
        from mmossar.visualization.evaluation import evaluation_page

        write_text(Path(report), evaluation_page(result, model, clips))
    return result


def _read(model: Model, data: Path, layout: Any, columns: Any, fps: Any) -> list[Clip]:
    def is_class(label: Any) -> bool:
        return class_of(label, model.labels) >= 0

    layout = layout or model.layout
    return read_labelled(data, layout, fps=fps, columns=columns, is_class=is_class)[0]


def _predict(model: Model, clips: Sequence[Clip]) -> list[Prediction]:
    """Unlike ``predict``, it takes a file with no frames as one more clip to leave out."""
    found = iter(model.predict([clip for clip in clips if not clip.skip]))
    return [
        Prediction(clip.name, None, '', 0.0, clip.skip, 0) if clip.skip else next(found)
        for clip in clips
    ]
