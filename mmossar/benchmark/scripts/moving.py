"""Measure what ``adapt`` gains over the model of ``fit``, on a pair of domains."""

import json
import sys
import time
from argparse import ArgumentParser
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine import DictAction

import mmossar
from mmossar.datasets.clips import Clips
from mmossar.engine.config import fragment
from mmossar.evaluation import open_set_metrics
from mmossar.formats import Clip
from mmossar.registry import DATASETS
from mmossar.runtime import Model
from mmossar.scorers.thresholds import otsu, unknown_share
from mmossar.structures import UNKNOWN
from mmossar.utils.checks import check_non_negative
from mmossar.utils.errors import InputError
from mmossar.utils.files import check_writable, write_text
from mmossar.utils.text import markdown_table

COLUMNS = dict(hos='HOS', os_star='OS*', unk='UNK', auroc='O-AUROC', acc='C-ACC')

Row = dict[str, Any]


def _clips(side: Clips) -> list[Clip]:
    store = side.store
    return [Clip(store.names[i], np.array(store[i]), layout=store.layout) for i in side.ids]


def _scores(model: Model, clips: list[Clip]) -> torch.Tensor:
    return torch.tensor([answer.score for answer in model.predict(clips)])


def thinned(unknown: np.ndarray, share: float | None, seed: int) -> np.ndarray:
    """Keep every known clip, and at most ``share`` of unknown ones among them. Return the places.

    Example:
        >>> thinned(np.array([False, True, False, True, False]), share=0.25, seed=0)
        array([0, 2, 4, 1])
    """
    known, others = np.flatnonzero(~unknown), np.flatnonzero(unknown)
    kept = None if share is None else round(len(known) * share / (1 - share))
    return np.concatenate([known, np.random.default_rng(seed).permutation(others)[:kept]])


def measure(
    settings: Mapping[str, Any], seed: int, shares: Sequence[float | None], **recipe: Any
) -> Iterator[Row]:
    """Fit once and adapt for each share. Yield the test figures of each model under each rule."""
    data = DATASETS.build(settings)
    source, labels, test = _clips(data.train), data.train.labels, _clips(data.test)
    # The target's labels choose which clips a site has. No model is given them.
    swapped = dict(train=data.sides['train'], test=data.sides['target'])
    target = DATASETS.build(dict(settings, protocols={settings['protocol']: swapped})).test
    groups = [data.train.store.subjects[i] for i in data.train.ids]
    fitted = mmossar.fit(source, labels, data.layout, groups, seed=seed, verbose=False, **recipe)
    for share in shares:
        site = target[thinned(target.labels == UNKNOWN, share, seed)]
        unlabelled, start = _clips(site), time.process_time()
        adapted = fitted.adapt(source, labels, unlabelled, seed=seed, verbose=False, **recipe)
        seconds, true = time.process_time() - start, float(np.mean(site.labels == UNKNOWN))
        for name, model in dict(fit=fitted, adapt=adapted).items():
            classes, tested = zip(*((each.nearest, each.score) for each in model.predict(test)))
            scores = _scores(model, unlabelled)
            rules = dict(own=model.threshold, otsu=otsu(scores), stated=unknown_share(scores, true))
            for rule, threshold in rules.items():
                figures = open_set_metrics(data.test.labels, classes, tested, threshold)
                run = dict(seed=seed, share=true, model=name, rule=rule, adapt_seconds=seconds)
                yield run | {key: figures[key] for key in COLUMNS}


def summary(rows: Sequence[Row]) -> str:
    """A Markdown table of the means and standard deviations over the seeds."""
    cells = defaultdict(list)
    for row in rows:
        cells[f'{row["share"]:.0%}', row['model'], row['rule']].append([row[k] for k in COLUMNS])
    header, lines = ['Unknown in the target', 'Model', 'Threshold', *COLUMNS.values()], []
    for names, seeds in cells.items():
        columns = np.array(seeds, float).T
        spreads = [f' ± {each.std(ddof=1):.1f}' if len(each) > 1 else '' for each in columns]
        lines.append([*names, *(f'{x.mean():.1f}{pm}' for x, pm in zip(columns, spreads))])
    return markdown_table(header, lines, labels=len(header))


def main(argv: Sequence[str] | None = None) -> None:
    parser = ArgumentParser(description=__doc__)
    add = parser.add_argument
    add('--dataset', default='utd_msr', metavar='FRAGMENT', help='a pair of skeleton domains')
    add('--protocol', required=True, help='the direction, such as utd_to_msr')
    add('--seeds', nargs='+', type=int, default=[1, 2, 3])
    add('--shares', nargs='+', type=float, default=[], help='also try these unknown shares')
    add('--cfg-options', nargs='+', action=DictAction, default={}, metavar='KEY=VALUE')
    add('--out', type=Path, required=True, help='JSON lines, rewritten after each figure')
    args = parser.parse_args(argv)
    torch.set_num_threads(1)  # One process then does all the work, and its clock counts it.
    rows = []
    try:
        check_writable(args.out)
        shares = [None, *(check_non_negative('--shares', share, below=1) for share in args.shares)]
        settings = fragment('datasets', args.dataset).to_dict()['data']
        if 'target' not in settings['protocols'].get(args.protocol, ['target']):
            raise InputError(f'{args.dataset} has no target domain. Name a pair, such as utd_msr.')
        settings['protocol'] = args.protocol
        for seed in args.seeds:
            for row in measure(settings, seed, shares, options=args.cfg_options):
                rows.append(row)
                write_text(args.out, ''.join(f'{json.dumps(each)}\n' for each in rows))
    except InputError as error:
        sys.exit(f'mmossar: {error}')
    print(summary(rows))


if __name__ == '__main__':
    main()
