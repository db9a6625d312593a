"""Add a class to a model from a few clips, with no training."""

from typing import Any

import numpy as np

from mmossar.deploy.package import package
from mmossar.engine.ensemble import Ensemble
from mmossar.engine.mirroring import sided_classes
from mmossar.engine.training_data import as_label
from mmossar.runtime import Model
from mmossar.runtime.inputs import Inputs
from mmossar.runtime.templates import make_templates
from mmossar.utils.errors import InputError
from mmossar.utils.text import folded


def enroll(model: Model, label: Any, clips: Any, fps: Any = None) -> Model:
    """Return a model that also knows ``label``, with the same networks and threshold.

    ``model`` itself is not changed. ``clips`` and ``fps`` are as in ``predict``.
    """
    label = as_label(label, 'The label')
    for known in model.labels:
        if label == known or folded(label) == folded(known):
            spelling = f', of which {label!r} is another spelling' * (str(label) != str(known))
            raise InputError(f'The model already knows {known!r}{spelling}. Choose another label.')
    clips = list(Inputs(model.layout).clips(clips, model.people, fps))
    if not clips:
        raise InputError(f'There is no clip of {label!r}. Give one or more.')
    for clip in clips:
        if clip.skip:
            raise InputError(f'Clip {clip.name} cannot be enrolled: {clip.skip}. Leave it out.')
    ensemble, poses = Ensemble.of_model(model), [clip.poses for clip in clips]
    ensemble.enroll(poses, [clip.fps for clip in clips])
    facts = dict(model.manifest, labels=[*model.labels, label])
    if facts['sided'] is not None:
        classes = np.full(len(poses), len(model.labels))
        facts['sided'] = sorted(
            {*facts['sided'], *sided_classes(ensemble, poses, classes, model.threshold)}
        )
    grown = package(ensemble, facts, poses, model)
    if model.templates:
        last = [len(model.labels)] * len(poses)
        own = make_templates(model.layout, model.people, poses, last, grown.manifest)
        grown.templates = model.templates + own
    return grown
