"""From an ensemble to a model: its manifest, its checked graph and its weights."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mmossar.deploy.graph import build_graph
from mmossar.deploy.parity import check_graph
from mmossar.engine.ensemble import Ensemble
from mmossar.runtime import Model
from mmossar.runtime.manifest import checked


def package(
    ensemble: Ensemble, facts: Mapping[str, Any], clips: Sequence[np.ndarray] = ()
) -> Model:
    """Export the ensemble, and check the graph, on ``clips`` too. ``facts`` join the manifest."""
    network = ensemble.settings['model']
    training = dict(facts.get('training', {}), **ensemble.settings)
    shape = dict(layout=network['layout'], coords=network['channels'], people=network['people'])
    manifest = checked({**facts, **shape, 'training': training})
    model = Model(manifest, build_graph(ensemble, manifest), ensemble.weights())
    check_graph(model.graph, ensemble, model.layout, clips)
    return model
