"""Time a backbone, a model, a reader, a search or every command, alone or beside a peer."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from mmossar.cli._options import pairs
from mmossar.utils.errors import InputError

JOBS = dict(  # and the options that each takes
    backbone={
        *('backbone', 'method', 'peer', 'batch', 'threads', 'repeats', 'default_malloc'),
        *('amp', 'compile', 'cuda_graphs', 'peer_flags'),
    },
    predict={'size', 'repeats', 'peer'},
    prepare={'size', 'repeats', 'peer'},
    search={'size', 'repeats', 'threads'},
    decode={'size', 'repeats'},
    commands={'size'},
)
ROWS = (
    ('Training step, ms', 'train_seconds', 1e3, 'train_ratio'),
    ('Inference, ms', 'infer_seconds', 1e3, 'infer_ratio'),
    ('Peak memory, MB', 'peak_bytes', 1e-6, 'memory_ratio'),
)
FLAG_ROWS = (
    ('  both with flags', 'ours', 'peer_same_flags', 'same_flags_ratio'),
    ('  both without', 'ours_no_flags', 'peer', 'no_flags_ratio'),
)


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add('job', nargs='?', choices=JOBS, default='backbone', help='what to time (default: backbone)')
    add('--size', type=int, help='of the input, for any job but backbone: see docs/performance.md')
    add('--backbone', metavar='NAME', help='a fragment (default: ctrgcn)')
    add('--method', metavar='NAME', help='a fragment (default: softmax)')
    add('--peer', help='MODULE:FACTORY for a model of [N, C, T, V, M]; for prepare, a command')
    add(
        '--peer-args',
        nargs='+',
        action='extend',
        default=[],
        metavar='KEY=VALUE',
        help="the factory's keyword arguments",
    )
    add('--batch', type=int, nargs='+', help='clips in a step (default: 32, or 64 16 on a GPU)')
    add('--threads', type=int, help="for backbone and search (default: torch's)")
    add('--repeats', type=int, help='timed rounds (default for backbone: 5)')
    add('--amp', action='store_true', default=None, help="mmossar's training step in bfloat16")
    add('--compile', action='store_true', default=None, help="compile mmossar's training step")
    add('--cuda-graphs', action='store_true', default=None, help='replay it, on a GPU')
    add(
        '--peer-flags',
        action='store_true',
        default=None,
        help='also time the peer with --amp and --compile, and mmossar without them',
    )
    add('--default-malloc', action='store_true', default=None, help='return freed memory')
    add('--out', type=Path, metavar='FILE', help='also write the figures as JSON')


def run(args: Namespace) -> None:
    import importlib

    import torch

    from mmossar.benchmark.speed.peer import load_peer
    from mmossar.benchmark.speed.timing import cost_table
    from mmossar.utils.checks import check_positive_int
    from mmossar.utils.files import check_writable, write_json

    options = set().union(*JOBS.values())
    given = {key: value for key in options if (value := getattr(args, key)) is not None}
    for key, value in given.items():
        if key not in JOBS[args.job]:
            raise InputError(f'`mmossar speed {args.job}` takes no --{key.replace("_", "-")}.')
        for each in value if isinstance(value, list) else [value]:
            if type(each) is int:
                check_positive_int(f'--{key}', each)
    if args.peer and args.job != 'prepare':
        given['peer'] = load_peer(args.peer, pairs(args.peer_args))
    elif args.peer_args:
        raise InputError('--peer-args has no model to go to. Name one with --peer MODULE:FACTORY.')
    if args.out:
        check_writable(args.out)
    if 'threads' in given:
        torch.set_num_threads(given.pop('threads'))
    if args.job == 'backbone':
        result = _time_backbone(**given)
    else:
        costs = importlib.import_module(f'mmossar.benchmark.speed.{args.job}').measure(**given)
        result = {name: cost._asdict() for name, cost in costs.items()}
        print(cost_table(costs))
    if args.out:
        write_json(args.out, result)


def _time_backbone(default_malloc: bool = False, **given: Any) -> dict[str, Any]:
    from mmossar.benchmark.speed.training import measure
    from mmossar.engine.launch import get_device
    from mmossar.utils.memory import keep_freed_memory

    if not default_malloc:
        keep_freed_memory()
    defaults: dict[str, Any] = dict(backbone='ctrgcn', peer=None, repeats=5)
    results = []
    for batch in given.pop('batch', [64, 16] if get_device() == 'cuda' else [32]):
        results.append(measure(batch=batch, **defaults | given))
        print(_table(results[-1]))
    return dict(results[0], default_malloc=default_malloc, other_batches=results[1:])


def _table(result: dict[str, Any]) -> str:
    models = [result['ours'], *filter(None, [result['peer']])]
    titles = ['mmossar', 'peer', 'peer/ours'] if result['peer'] else ['mmossar']
    lines = [
        '{backbone}, {method}, {device}, threads: {threads}; {batch} clips a step, '
        '{two_person_clips} with two people'.format(**result),
        ' ' * 18 + ''.join(f'{title:>11}' for title in titles),
    ]
    for title, key, unit, ratio in ROWS:
        cells = ''.join(f'{model[key] * unit:>11,.1f}' for model in models)
        lines.append(f'{title:<18}{cells}' + (f'{result[ratio]:>11.2f}' if result['peer'] else ''))
    if result['peer'] and result['streams'] > 1:
        lines.append(f'The peer is {result["streams"]} networks, one for each stream.')
    for title, own, theirs, ratio in FLAG_ROWS if result['same_flags_ratio'] else ():
        cells = ''.join(f'{result[name]["train_seconds"] * 1e3:>11,.1f}' for name in (own, theirs))
        lines.insert(3, f'{title:<18}{cells}{result[ratio]:>11.2f}')
    for work, title in ('train', 'A training step'), ('infer', 'Inference'):
        flops, fraction, peak = (
            result['ours'][f'{work}_{key}'] for key in ('flops', 'peak_share', 'peak_flops')
        )
        lines.append(
            f'{title} is {flops / 1e9:,.2f} GFLOP, at {fraction:.0%} '
            f'of the matmul peak of {peak / 1e9:,.1f} GFLOP/s.'
        )
    if result['amp']:
        lines.append("mmossar's training step is in bfloat16.")
    if result['compile']:
        lines.append(f"mmossar's training step was compiled, in {result['compile_seconds']:.0f} s.")
    if result['cuda_graphs']:
        lines.append("mmossar's backbones were replayed as CUDA graphs.")
    lines.append(f'Loading and augmenting take {result["load_share"]:.2%} of a training step.')
    return '\n'.join(lines)
