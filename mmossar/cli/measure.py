"""Measure `fit` and `adapt` on a data set, over splits into known and unknown classes."""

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
    add('--no-groups', action='store_true', help='do not give `fit` the subjects')
    add('--enroll', type=int, default=0, metavar='CLIPS', help='also enroll each unknown class')
    add('--timeline', action='store_true', help='also measure timelines on joined test clips')
    add('--unknown-shares', nargs='+', type=float, default=[], help='further targets for `adapt`')
    add('--out', type=Path, metavar='FILE', help="also write each run's figures as JSON")
    add_options(parser)


def run(args: Namespace) -> None:
    import sys
    import tempfile
    from functools import partial

    from mmossar.apis.fit import fit
    from mmossar.benchmark.class_splits import Trial, summary
    from mmossar.benchmark.conditions import LANDSCAPE
    from mmossar.utils.checks import check_int_range, check_non_negative
    from mmossar.utils.files import check_writable, write_json

    if args.out:
        check_writable(args.out)
    shots = check_int_range('--enroll', args.enroll, 0, 10**6)
    shares = [check_non_negative('--unknown-shares', x, below=1) for x in args.unknown_shares]
    training = dict(options=pairs(args.cfg_options))
    choices = args.flat, not args.no_groups, shots, args.timeline, shares
    fitting = dict(method=args.method, mirror=args.mirror)
    testing = args.negatives, args.conditions, LANDSCAPE if args.fractions else None
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        trials = [
            (name, Trial(settings, seed, training, *choices, fitting, *testing))
            for index, name in enumerate(args.data)
            for settings in _splits(name, args, f'{folder}/{index}')
            for seed in args.seeds
        ]
        for name, trial in trials:
            run = dict(data=name, split=trial.settings['split'], seed=trial.seed)
            print('{data}, split {split}, seed {seed}'.format(**run), file=sys.stderr)
            for model, figures in trial.run(partial(fit, accept=args.accept)):
                rows.append(dict(run, model=model, figures=figures))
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
