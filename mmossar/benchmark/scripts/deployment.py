"""Measure what ``fit`` gives on a data set's class splits: rejection, acceptance and enrolment."""

import copy
import itertools
import json
import sys
import tempfile
import time
from argparse import ArgumentParser
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine import DictAction

from mmossar.datasets.openset import OpenSetData
from mmossar.datasets.store import write_store
from mmossar.engine.config import compose, fragment, override
from mmossar.engine.crossfit import cross_fit
from mmossar.engine.ensemble import Ensemble
from mmossar.engine.folds import make_folds
from mmossar.engine.recipe import QUIET, Recipe
from mmossar.engine.testing import evaluate
from mmossar.engine.training import train
from mmossar.engine.training_data import survey
from mmossar.evaluation import open_set_metrics
from mmossar.formats import Clip
from mmossar.scorers.thresholds import source_rate
from mmossar.skeleton import Layout
from mmossar.structures import UNKNOWN
from mmossar.utils.errors import InputError
from mmossar.utils.files import check_writable, write_text

RATES = 0.9, 0.95
SHOTS = 5


@dataclass(frozen=True)
class Run:
    """One split of one data fragment, and how it is trained.

    Attributes:
        flat: Drop the depth axis.
        groups: Give ``fit`` the subjects.
        method: Train this method as the benchmark does, one network on all clips, and not ``fit``.
    """

    dataset: str
    protocol: str
    split: str
    flat: bool
    groups: bool
    method: str | None
    options: dict[str, Any]

    @property
    def settings(self) -> dict[str, Any]:
        data = fragment('datasets', self.dataset).to_dict()['data']
        return dict(data, protocol=self.protocol, split=self.split)

    def layout(self, data: OpenSetData) -> Layout:
        return replace(data.layout, dims=2) if self.flat else data.layout

    def poses(self, data: OpenSetData, ids: Iterable[int]) -> list[np.ndarray]:
        return [data.store[i][..., : 2 if self.flat else None] for i in ids]


def measure_fit(run: Run, data: OpenSetData) -> dict[str, float]:
    """Fit as ``mmossar.fit`` does, and score in torch."""
    start = time.process_time()
    subjects = [data.store.subjects[i] for i in data.train.ids] if run.groups else None
    clips = run.poses(data, data.train.ids)
    found = survey(clips, data.train.labels, subjects, run.layout(data), data.people)
    folds = make_folds(found.clips, found.classes, found.layout, seed=0)
    fitted = cross_fit(found, folds, Recipe.choose(options=run.options), seed=0, verbose=False)
    seconds = time.process_time() - start

    answers = fitted.ensemble.judge(run.poses(data, data.test.ids))
    classes, scores = answers.classes.numpy(), answers.scores.numpy()
    figures = _figures(data.test.labels, classes, scores, seconds)
    unknown = data.test.labels == UNKNOWN
    limits = [source_rate(fitted.scores.tolist(), rate) for rate in RATES]
    for rate, limit in zip(RATES, limits):
        figures[f'accepted@{rate}'] = 100 * float((scores[~unknown] >= limit).mean())
        figures[f'rejected@{rate}'] = 100 * float((scores[unknown] < limit).mean())
    return figures | _enrolled(run, data, fitted.ensemble, limits[-1])


def _enrolled(run: Run, data: OpenSetData, ensemble: Ensemble, limit: float) -> dict[str, float]:
    """Enroll each unknown class alone, and test on its test clips: nearest, and also accepted."""
    store, rng, shares = data.store, np.random.default_rng(0), []
    side = store.subsets[data.sides['train']]
    side = side[~np.isin(store.originals[side], store.originals[data.test.ids])]
    for label in (label for label in data.classes if label not in data.known):
        shots, tests = (
            [i for i in ids if store.labels[i] == label] for ids in (side, data.test.ids)
        )
        if len(shots) >= SHOTS and tests:
            grown = copy.deepcopy(ensemble)
            grown.enroll(run.poses(data, rng.choice(shots, SHOTS, replace=False)))
            classes, scores, _ = grown.judge(run.poses(data, tests))
            nearest = (classes == len(data.known)).numpy()
            shares.append([nearest.mean(), (nearest & (scores.numpy() >= limit)).mean()])
    names = 'enrolled nearest', f'enrolled@{RATES[-1]}'
    return {name: 100 * float(np.mean(each)) for name, each in zip(names, zip(*shares))}


def measure_plain(run: Run, data: OpenSetData) -> dict[str, float]:
    """Train the method with ``ctrgcn_small`` and the short schedule, on the same clips."""
    clips = (
        Clip(data.store.names[i], poses, data.store.labels[i], subsets=(data.sides[side],))
        for side, ids in (('train', data.train.ids), ('test', data.test.ids))
        for i, poses in zip(ids, run.poses(data, ids))
    )
    with tempfile.TemporaryDirectory() as folder:
        store = write_store(Path(folder, 'clips'), clips, run.layout(data))
        settings = dict(run.settings, store=str(store.path), layout=store.layout.as_dict())
        options = dict(QUIET, data=settings, work_dir=folder)
        cfg = override(compose(options, **Recipe.choose(run.method).fragments), run.options)
        start = time.process_time()
        checkpoint = train(cfg)
        seconds = time.process_time() - start
        (verdicts,) = evaluate(cfg, checkpoint).values()
    return _figures(*verdicts[:3], seconds)


def _figures(labels: Any, classes: Any, scores: Any, seconds: float) -> dict[str, Any]:
    metrics = open_set_metrics(labels, classes, scores)
    return {'O-AUROC': metrics['auroc'], 'C-ACC': metrics['acc'], 'CPU seconds': seconds}


def summary(rows: Sequence[Mapping[str, Any]]) -> str:
    """The mean and standard deviation over the splits, for each setting."""
    cells: dict[str, list[Mapping[str, float]]] = defaultdict(list)
    for row in rows:
        run = Run(**row['run'])
        notes = [run.dataset, run.protocol, '2-D' * run.flat, run.method or 'fit']
        notes += ['no groups' * (not run.groups), str(run.options or '')]
        cells[', '.join(filter(None, notes))].append(row['figures'])
    lines = []
    for title, splits in cells.items():
        lines.append(f'{title}; splits: {len(splits)}')
        for name in splits[0]:
            values = [figures[name] for figures in splits if name in figures]
            spread = f' ± {np.std(values, ddof=1):.1f}' if len(values) > 1 else ''
            lines.append(f'  {name:<18}{np.mean(values):6.1f}{spread}')
    return '\n'.join(lines)


def run_all(runs: Sequence[Run], out: Path) -> list[dict[str, Any]]:
    """Add each run that ``out`` lacks, as a line of JSON. Return all that it then holds."""
    check_writable(out)
    try:
        lines = out.read_text().splitlines() if out.exists() else []
        rows = [json.loads(line) for line in lines]
        done = [Run(**row['run']) for row in rows]
    except (ValueError, LookupError, TypeError):
        raise InputError(f'{out} holds something else than these results. Name another.') from None
    todo = [(run, OpenSetData(**run.settings)) for run in runs if run not in done]
    for place, (run, data) in enumerate(todo, 1):
        print(f'{place} of {len(todo)}: {run.dataset} {run.split}', flush=True)
        figures = (measure_plain if run.method else measure_fit)(run, data)
        rows.append(dict(run=asdict(run), figures=figures))
        write_text(out, ''.join(f'{json.dumps(row)}\n' for row in rows))
    return rows


def main(argv: Sequence[str] | None = None) -> None:
    parser = ArgumentParser(description=__doc__)
    add = parser.add_argument
    add('--datasets', nargs='+', required=True, metavar='FRAGMENT')
    add('--splits', nargs='+', required=True)
    add('--protocol', help="by default each data fragment's own")
    add('--flat', action='store_true', help='drop the depth axis')
    add('--no-groups', action='store_true', help='do not tell fit who acts')
    add('--method', help='a baseline: one network, as the benchmark trains it')
    add('--cfg-options', nargs='+', action=DictAction, default={}, metavar='KEY=VALUE')
    add('--out', type=Path, required=True, help='JSON lines; finished runs are not repeated')
    args = parser.parse_args(argv)
    torch.set_num_threads(1)  # One process then does all the work, and its clock counts it.
    how = args.flat, not args.no_groups, args.method, json.loads(json.dumps(args.cfg_options))
    try:
        runs = [
            Run(name, args.protocol or fragment('datasets', name).data.protocol, split, *how)
            for split, name in itertools.product(args.splits, args.datasets)
        ]
        print(summary(run_all(runs, args.out)))
    except InputError as error:
        sys.exit(f'mmossar: {error}')


if __name__ == '__main__':
    main()
