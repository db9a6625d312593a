"""A diagnostic of self-training: how right the pseudo-labels are, epoch by epoch."""

from typing import Any

import numpy as np
from mmengine.hooks import Hook
from mmengine.registry import HOOKS

from mmossar.engine.inference import infer
from mmossar.models.protocols import PseudoLabelling
from mmossar.structures import UNKNOWN
from mmossar.utils.errors import InputError


@HOOKS.register_module()
class PseudoLabelHook(Hook):
    """Log the accuracy of the pseudo-labels that each epoch starts with, in per cent.

    It alone reads the labels of the target's training clips, and it gives the run nothing back.
    """

    def before_train(self, runner: Any) -> None:
        if not isinstance(runner.network, PseudoLabelling):
            raise InputError(
                f'{type(runner.network).__name__} gives the target no classes as pseudo-labels. '
                'Remove PseudoLabelHook, or choose the method coloseo.'
            )
        data = runner.experiment.data
        labels = np.array([data.target.store.labels[clip] for clip in data.target.ids], object)
        labelled = np.not_equal(labels, np.array(None))
        if not labelled.any():
            raise InputError('No clip of the target has a label. Remove PseudoLabelHook.')
        self.clips = data.target[labelled]
        self.labels = data.subsets['target'][0].encode(labels[labelled])

    def before_train_epoch(self, runner: Any) -> None:
        found = runner.network.pseudo_labels(infer(runner.network, self.clips).features[:, 0])
        classes, accepted, confident = (each.cpu().numpy() for each in found)
        known, right = self.labels != UNKNOWN, classes == self.labels
        hits = dict(known=right[known])
        if runner.stage + 1 == runner.network.stages:  # No clip is rejected before.
            hits['all'] = np.where(accepted, right, ~known)
            hits['kept'] = right[accepted & confident]
            hits['rejected'] = ~known[~accepted]
        figures = {name: 100 * float(each.mean()) for name, each in hits.items() if len(each)}
        runner.visualizer.add_scalars(
            {f'pseudo_labels/{name}': value for name, value in figures.items()},
            step=runner.stage * runner.max_epochs + runner.epoch,
        )
        line = ', '.join(f'{name} {value:.1f}' for name, value in figures.items())
        runner.logger.info(f'Right pseudo-labels, in per cent (a diagnostic): {line}')
