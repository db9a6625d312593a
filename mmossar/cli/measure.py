"""Measure `fit`, `adapt` and `detect` on a data set, over splits into known and unknown classes."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from mmossar.cli._options import add_options, pairs
from mmossar.utils.errors import InputError


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add('data', nargs='+', metavar='DATA', help='a data fragment, or whatever `fit` takes')
    add('--splits', nargs='+', metavar='NAME', help="default: the fragment's own, or 1 to 5")
    add('--seeds', nargs='+', type=int, default=[0], metavar='SEED')
    add('--protocol', metavar='NAME', help="for a fragment (default: the fragment's own)")
    add('--subsets', nargs=2, metavar=('TRAIN', 'TEST'), help='for files that name their subsets')
    add('--layout', metavar='NAME', help='for files that do not name their joints')
    add('--accept', type=float, default=0.95, help='as in `fit` (default: 0.95)')
    add('--method', metavar='NAME', help='as in `fit`')
    add('--mirror', action='store_true', help='as in `fit`')
    add('--negatives', action='store_true', help='declare every second unknown class')
    add('--conditions', action='store_true', help='also test under other recording conditions')
    add('--flat', action='store_true', help='drop the depth axis')
    add('--fractions', action='store_true', help='give the poses as fractions of a 16:9 image')
    add('--fps', type=float, metavar='N', help='the frame rate. For clips, also measure speed')
    add('--per-class', type=int, default=0, metavar='CLIPS', help='train on so few of each class')
    add('--classic', action='store_true', help='also measure MiniRocket and DTW')
    add('--no-groups', action='store_true', help='do not give `fit` the subjects')
    add('--enroll', type=int, default=0, metavar='CLIPS', help='also enroll each unknown class')
    add('--timeline', action='store_true', help='also measure timelines on joined test clips')
    add('--unknown-shares', nargs='+', type=float, default=[], help='further targets for `adapt`')
    add('--events', action='store_true', help='measure `detect` on untrimmed recordings instead')
    add('--skip-every', type=int, default=0, metavar='N', help='test recording, for --events')
    add('--site-clips', nargs='+', type=int, default=[], help='smaller targets for `adapt`')
    add('--out', type=Path, metavar='FILE', help="also write each run's figures as JSON")
    add_options(parser)


def run(args: Namespace) -> None:
    import tempfile
    from functools import partial

    from mmossar.apis.fit import fit
    from mmossar.benchmark.class_splits import Trial
    from mmossar.benchmark.conditions import LANDSCAPE
    from mmossar.utils.checks import check_int_range, check_non_negative, check_positive
    from mmossar.utils.files import check_writable

    if args.out:
        check_writable(args.out)
    if args.events:
        return _report(
            args,
            _event_runs(
                args, partial(fit, accept=args.accept, method=args.method, mirror=args.mirror)
            ),
        )
    shots = check_int_range('--enroll', args.enroll, 0, 10**6)
    shares = [check_non_negative('--unknown-shares', x, below=1) for x in args.unknown_shares]
    sizes = [check_int_range('--site-clips', x, 1, 10**9) for x in args.site_clips]
    training = dict(options=pairs(args.cfg_options))
    choices = args.flat, not args.no_groups, shots, args.timeline, shares, sizes
    fitting = dict(method=args.method, mirror=args.mirror)
    testing = args.negatives, args.conditions, LANDSCAPE if args.fractions else None
    per_class = check_int_range('--per-class', args.per_class, 0, 10**6)
    further = per_class, args.classic, args.fps and check_positive('--fps', args.fps)
    with tempfile.TemporaryDirectory() as folder:
        trials = [
            (name, Trial(settings, seed, training, *choices, fitting, *testing, *further))
            for index, name in enumerate(args.data)
            for settings in _splits(name, args, f'{folder}/{index}')
            for seed in args.seeds
        ]
        fitter = partial(fit, accept=args.accept)
        _report(args, [(name, t.settings['split'], t.seed, t.run(fitter)) for name, t in trials])


def _event_runs(args: Namespace, fit: Any) -> list[tuple]:
    from mmossar.benchmark.events import EventData

    if not args.subsets:
        raise InputError('--events needs --subsets TRAIN TEST, such as xsub_train xsub_val.')
    read = (
        EventData.read(x, args.layout, args.subsets, args.fps, args.skip_every) for x in args.data
    )
    return [
        (name, split, seed, data.run(split, seed, pairs(args.cfg_options), fit))
        for name, data in zip(args.data, read)
        for split in args.splits or '12345'
        for seed in args.seeds
    ]


def _report(args: Namespace, runs: list[tuple]) -> None:
    """Do the runs: each has its data, split and seed, and an iterator of each model's figures."""
    from mmossar.benchmark.class_splits import summary
    from mmossar.utils.files import write_json

    rows = []
    for name, split, seed, results in runs:
        print(f'{name}, split {split}, seed {seed}', file=sys.stderr)
        for model, figures in results:
            rows.append(dict(data=name, split=split, seed=seed, model=model, figures=figures))
            if args.out:
                write_json(args.out, dict(runs=rows))
    print(summary(rows))


def _splits(name: str, args: Namespace, store: str) -> list[dict[str, Any]]:
    """The data settings of each chosen split."""
    from mmossar.benchmark.class_splits import split_files
    from mmossar.engine.config import fragment, shipped

    if name in shipped('_base_/datasets') or name.endswith('.py'):
        if args.subsets or args.layout:
            raise InputError(f'The fragment {name} has its own subsets and layout. Use --protocol.')
        settings = fragment('datasets', name).to_dict()['data']
        splits = args.splits or [settings['split']]
    else:
        splits = args.splits or list('12345')
        settings = split_files(name, args.layout, args.subsets, splits, store)
    protocol = args.protocol or settings['protocol']
    return [dict(settings, protocol=protocol, split=split) for split in splits]
