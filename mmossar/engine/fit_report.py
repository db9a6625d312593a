"""What `fit` and `adapt` found out about their models."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from mmossar.engine.folds import Folds
from mmossar.engine.training_data import TrainingData
from mmossar.structures import Verdicts
from mmossar.utils.text import listed

MOST_CONFUSED = 3


def describe_folds(data: TrainingData, folds: Folds) -> str:
    """Say how the clips will be held out, and what that means for the threshold."""
    if not folds.held_out.any():
        return 'No class has a clip to hold out, so the threshold is a usual one for single clips.'
    groups = len({clip.subject for clip in data.clips} - {None})
    lines = [f'{folds.count} networks will each be tested on groups that it has not seen.']
    if folds.guessed and not groups:
        lines.append('No groups are given, so people are guessed from their build.')
    elif folds.guessed:
        lines.append(
            'Most classes have clips of one group alone, so groups are guessed from the build. '
            'New people may be rejected more often than asked: add people to each class.'
        )
    elif groups <= 2:
        lines.append('With two groups, each network learns from one. More would do better.')
    if unseen := [data.labels[k] for k in np.unique(data.classes[~folds.held_out])]:
        lines.append(f'Too few groups to hold out, so learned but not tested: {listed(unseen)}.')
    return '\n'.join(lines)


def make_report(data: TrainingData, folds: Folds, held_out: Verdicts) -> dict[str, Any]:
    """The manifest's ``report``, from the out-of-fold predictions."""
    truth, predicted = held_out.labels, held_out.classes
    mistakes = Counter(zip(truth[truth != predicted], predicted[truth != predicted]))
    return dict(
        clips=len(data.clips),
        counts=np.bincount(data.classes).tolist(),
        left_out=data.left_out,
        guessed_groups=folds.guessed,
        held_out=len(truth),
        accuracy=float((truth == predicted).mean()) if len(truth) else None,
        confused=[
            dict(label=data.labels[true], taken_for=data.labels[taken], clips=clips)
            for (true, taken), clips in mistakes.most_common(MOST_CONFUSED)
        ],
    )


def describe_report(manifest: Mapping[str, Any]) -> str:
    report = manifest['report']
    sided = [manifest['labels'][k] for k in manifest['sided'] or ()]
    pairs = ['{label} taken for {taken_for} ({clips})'.format(**c) for c in report['confused']]
    rate = (manifest['segmenter'] or {}).get('false_alarms')
    alarms = f'Events: at most {rate:g} false alarms a minute of background\n' if rate else ''
    tested = report['held_out'] and f'{report["accuracy"]:.1%} of {report["held_out"]:,} clips'
    return (
        f'Accuracy on held-out {"guessed " * report["guessed_groups"]}groups: '
        f'{tested or "not measured"}\n'
        f'Threshold: {manifest["threshold"]:.4g}, to accept {100 * manifest["accept"]:g}% of known '
        'actions by new people\n'
        f'{alarms}Most confused: {listed(pairs) or "none"}'
    ) + f'\nMirror images of each other, so not mirrored: {listed(sided)}' * bool(sided)


def describe_adapted(manifest: Mapping[str, Any]) -> str:
    report = manifest['report']
    found = dict(zip(manifest['labels'], report['found']))
    lines = [
        f'Threshold: {manifest["threshold"]:.4g} ({report["rule"]}), which calls '
        f"{report['rejected']:.0%} of the new site's clips unknown",
        'Found there: ' + listed(f'{label} ({clips:,})' for label, clips in found.items()),
    ]
    if report['method'] is None:
        lines.insert(0, 'The networks are kept, and the threshold alone is set for the site.')
    if unseen := [label for label, clips in found.items() if not clips]:
        lines.append(f'Absent from the new site, or not recognised there: {listed(unseen)}.')
    if report['rule'] == 'otsu':
        lines.append("Otsu's rule rejects many clips even where no action is unknown.")
    if report['rule'] == 'guard':
        lines.append("Few clips there seem unknown, so the threshold is lower than Otsu's.")
    if report['rule'] in ('site_rate', 'model'):
        lines.append('No unknown action is evident there.')
    if report['rule'] != 'unknown_share':
        lines.append('If you know the fraction of unknown actions there, give --unknown-share.')
    return '\n'.join(lines)
