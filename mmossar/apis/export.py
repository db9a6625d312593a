"""Make a model file or an ONNX file from trained weights."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mmossar.deploy.package import package
from mmossar.engine.checkpoint import Checkpoint
from mmossar.engine.checks import takes
from mmossar.engine.ensemble import Ensemble
from mmossar.registry import BACKBONES
from mmossar.runtime import Model, load
from mmossar.scorers.thresholds import source_rate
from mmossar.skeleton import Layout
from mmossar.utils.errors import InputError
from mmossar.utils.files import atomic_write, check_writable

CHECKPOINT, GRAPH = '.pth', '.onnx'


def export(
    source: Model | str | Path,
    out: str | Path,
    accept: float | None = None,
    threshold: float | None = None,
) -> Model:
    """Write one ONNX file, or a model file if ``out`` does not end in ``.onnx``.

    Args:
        source: A model, its file, or a finished run's ``final.pth``.
        accept: Another acceptance rate. Its threshold comes from the stored held-out scores.
        threshold: A threshold of your own. A checkpoint has one only if its run had a rule for
            it. With none, the graph lacks the output ``known``.
    """
    out = Path(out)
    if out.suffix.lower() == CHECKPOINT:
        raise InputError(f'{out} is the name of a checkpoint. Name a {GRAPH} or .mmossar file.')
    check_writable(out)
    if isinstance(source, Model) or not _is_checkpoint(Path(source)):
        parent = source if isinstance(source, Model) else load(source)
        ensemble, fields = Ensemble.of_model(parent), parent.manifest
    else:
        parent = None
        ensemble, fields = _from_checkpoint(Path(source))
    fields = {**fields, **_threshold_fields(fields, accept, threshold)}
    if out.suffix.lower() != GRAPH and fields.get('threshold') is None:
        raise InputError(
            f'{source} has no calibrated threshold, which a model file needs. '
            f'Give one with --threshold, or name a {GRAPH} file, which then gives scores alone.'
        )
    model = package(ensemble, fields, parent=parent)
    if out.suffix.lower() == GRAPH:
        with atomic_write(out) as file:
            file.write(model.graph)
    else:
        model.templates = parent.templates if parent else b''
        model.save(out)
    return model


def _threshold_fields(
    fields: Mapping[str, Any], accept: float | None, threshold: float | None
) -> dict[str, Any]:
    if threshold is not None:
        if accept is not None or not abs(threshold) <= np.finfo(np.float32).max:
            raise InputError('Give either a finite threshold or an acceptance rate.')
        return dict(threshold=float(threshold), accept=None)
    if accept is None:
        return {}
    if 'adapted' in fields.get('training', {}):
        raise InputError(
            'An adapted model has no labelled clips of its site to set an acceptance rate from. '
            'Give a threshold with --threshold, or adapt again with --unknown-share.'
        )
    scores = fields.get('training', {}).get('held_out_scores')
    if not scores:
        raise InputError(
            'A checkpoint has no held-out scores to set a threshold from. '
            'Give one with --threshold, or train with `mmossar fit`.'
        )
    return dict(threshold=source_rate(scores, accept), accept=float(str(accept)))


def _is_checkpoint(path: Path) -> bool:
    """Both kinds of file are zips, but torch's begins with a pickle."""
    if path.suffix.lower() == CHECKPOINT or not path.is_file():
        return path.suffix.lower() == CHECKPOINT
    with path.open('rb') as file:
        return b'/data.pkl' in file.read(256)


def _from_checkpoint(path: Path) -> tuple[Ensemble, dict[str, Any]]:
    found = Checkpoint.load(path)
    if not found.scorer:
        raise InputError(f'{path} is from a run that has not finished. Export its final.pth.')
    layout = Layout.of(found.model['layout'])
    if takes(BACKBONES.part_of(found.model['backbone'])) != 'skeletons':
        raise InputError(
            f'{path} takes video or stored features, and only skeleton networks export. '
            'Run it with `mmossar test`.'
        )
    labels, dims = found.training['data']['known'], layout.dims
    fields = dict(labels=labels, window=found.model['frames'], threshold=found.threshold)
    try:
        return Ensemble.of_checkpoints([found], dims or 3, str(path)), fields
    except InputError:
        if dims:
            raise
    # Where the layout leaves the coordinates open, only the weights' shapes tell.
    return Ensemble.of_checkpoints([found], 2, str(path)), fields
