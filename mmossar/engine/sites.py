"""Check the clips of the old site and of the new one against a model."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mmossar.datasets.store import describe_skipped
from mmossar.engine.recordings import cut_recordings
from mmossar.engine.training_data import deduplicate, validate_training_data
from mmossar.runtime import Model
from mmossar.runtime.inputs import Inputs
from mmossar.runtime.labels import class_of
from mmossar.utils.errors import InputError
from mmossar.utils.text import listed


@dataclass(frozen=True)
class Sites:
    """The usable clips of both sites, in the model's layout.

    Attributes:
        source: The labelled clips' poses.
        classes: Each one's index among the model's labels.
        target: The new site's poses, in an order that depends on them alone.
        rates: Their frames a second, or None.
        left_out: The names of the other clips, by reason.
        facts: What the manifest records of the new site's clips.
    """

    source: list[np.ndarray]
    classes: list[int]
    target: list[np.ndarray]
    rates: list[float | None]
    left_out: dict[str, list[str]]
    facts: dict[str, Any]

    def __str__(self) -> str:
        counts = f'{len(self.source):,} labelled clips, and {len(self.target):,} of the new site'
        return f'{counts}\n{describe_skipped(self.left_out)}'.rstrip()


def read_sites(
    model: Model, clips: Any, labels: Any, unlabelled: Any, layout: Any, fps: Any, needed: int
) -> Sites:
    clips, labels, *_ = cut_recordings(clips, labels, None, None, model.layout)
    data = validate_training_data(clips, labels, None, model.layout, model.people)
    indices = _indices(data.labels, model.labels)
    source, classes = [clip.poses for clip in data.clips], [indices[k] for k in data.classes]

    given = list(Inputs(model.layout, layout).clips(unlabelled, model.people, fps))
    rows, unused = deduplicate(given)
    if len(rows) < needed:
        raise InputError(
            f'The new site has {len(rows):,} usable clips, and a model of {len(model.labels):,} '
            f'classes needs {needed:,} or more to learn from. Record more, or use the model as it '
            f'is.\n{describe_skipped(unused)}'.rstrip()
        )
    # Names and order can tell of labels, as in a folder for each class.
    rows.sort(key=lambda row: given[row].poses.tobytes())
    site = replace(data, clips=[given[row] for row in rows])
    target, facts = [clip.poses for clip in site.clips], dict(site.facts, window=site.window)
    left_out = {f'new site: {reason}': names for reason, names in unused.items()}
    rates = [clip.fps for clip in site.clips]
    return Sites(source, classes, target, rates, data.left_out | left_out, facts)


def _indices(given: list[Any], known: list[Any]) -> list[int]:
    """Each given label's index among the model's."""
    indices = [class_of(label, known) for label in given]
    if foreign := [label for label, index in zip(given, indices) if index < 0]:
        raise InputError(
            f'The labelled clips have classes that the model lacks: {listed(foreign)}. It knows '
            f'{listed(known)}. Leave those clips out, or enroll their classes first.'
        )
    if absent := [label for index, label in enumerate(known) if index not in indices]:
        raise InputError(
            f'The labelled clips have none of: {listed(absent)}. Every class is refitted, so '
            'give the clips that the model was fitted on, and those of any enrolled class.'
        )
    return indices
