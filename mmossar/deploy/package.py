"""From an ensemble to a model: its manifest, its checked graph and its weights."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from onnx import GraphProto

from mmossar.deploy.clip_graph import CAPTURED, ClipGraph
from mmossar.deploy.exporter import quietly, set_weights
from mmossar.deploy.graph import build_graph, stored_clip_graph
from mmossar.deploy.parity import check_graph
from mmossar.deploy.segmenter import with_segmenter
from mmossar.engine.ensemble import Ensemble
from mmossar.runtime import Model
from mmossar.runtime.manifest import checked
from mmossar.utils.errors import InputError


def prepare(ensemble: Ensemble) -> None:
    """Capture the graph that :func:`package` will need for an ensemble of the same shape."""
    ClipGraph(ensemble).assemble()


def package(
    ensemble: Ensemble,
    fields: Mapping[str, Any],
    clips: Sequence[np.ndarray] = (),
    parent: Model | None = None,
) -> Model:
    """Export the ensemble, and check the graph, on ``clips`` too. ``fields`` join the manifest.

    Capturing a graph takes seconds, so that of the ``parent`` model, or one captured earlier in
    this process, is tried first with the new weights. The check tells whether it serves.
    """
    network = ensemble.settings['model']
    training = dict(fields.get('training', {}), **ensemble.settings)
    shape = dict(layout=network['layout'], coords=network['channels'], people=network['people'])
    manifest = checked({**fields, **shape, 'training': training})
    parts = ClipGraph(ensemble)

    def checked_model(graph: GraphProto) -> Model:
        set_weights(graph, parts)
        model = Model(manifest, build_graph(graph, parts.features, manifest), ensemble.weights())
        unmirrored = model.graph
        if manifest['sided'] is not None:  # The ensemble knows no mirror to compare with.
            unmirrored = build_graph(graph, parts.features, dict(manifest, sided=None))
        with quietly():
            check_graph(unmirrored, ensemble, model.layout, clips, timed=bool(model.fps))
        if parent and parent.segmenter:
            return with_segmenter(model, parent.segmenter.graph, parent.manifest['segmenter'])
        return model

    if inherited := parent and stored_clip_graph(parent):
        with suppress(InputError):
            return checked_model(inherited)
    graph = parts.assemble()
    with suppress(InputError):
        return checked_model(graph)
    CAPTURED.clear()
    return checked_model(parts.assemble())
