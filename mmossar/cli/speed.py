"""Time a backbone's training step and inference, alone or beside another model."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from mmossar.cli._options import pairs
from mmossar.utils.errors import InputError

ROWS = (
    ('Training step, ms', 'train_seconds', 1e3, 'train_ratio'),
    ('Inference, ms', 'infer_seconds', 1e3, 'infer_ratio'),
    ('Peak memory, MB', 'peak_bytes', 1e-6, 'memory_ratio'),
)


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add('--backbone', default='ctrgcn', metavar='NAME', help='a fragment (default: ctrgcn)')
    add('--peer', metavar='MODULE:FACTORY', help='builds a model that takes [N, C, T, V, M]')
    add(
        '--peer-args',
        nargs='+',
        action='extend',
        default=[],
        metavar='KEY=VALUE',
        help="the factory's keyword arguments",
    )
    add('--batch', type=int, default=32, help='clips in a step (default: 32)')
    add('--threads', type=int, help="for both models (default: torch's)")
    add('--repeats', type=int, default=5, help='timed rounds, after a warm-up (default: 5)')
    add('--amp', action='store_true', help="take mmossar's training step in bfloat16")
    add('--compile', action='store_true', help="compile mmossar's training step")
    add('--default-malloc', action='store_true', help='let both models return freed memory')
    add('--out', type=Path, metavar='FILE', help='also write the figures as JSON')


def run(args: Namespace) -> None:
    import torch

    from mmossar.benchmark.speed.peer import load_peer
    from mmossar.benchmark.speed.training import measure
    from mmossar.utils.checks import check_positive_int
    from mmossar.utils.files import check_writable, write_json
    from mmossar.utils.memory import keep_freed_memory

    if args.peer_args and not args.peer:
        raise InputError('--peer-args has no model to go to. Name one with --peer MODULE:FACTORY.')
    if args.out:
        check_writable(args.out)
    peer = load_peer(args.peer, pairs(args.peer_args)) if args.peer else None
    if args.threads is not None:
        torch.set_num_threads(check_positive_int('--threads', args.threads))
    if not args.default_malloc:
        keep_freed_memory()
    sizes = check_positive_int('--batch', args.batch), check_positive_int('--repeats', args.repeats)
    result = measure(args.backbone, peer, *sizes, args.amp, args.compile)
    print(_table(result))
    if args.out:
        write_json(args.out, dict(result, default_malloc=args.default_malloc))


def _table(result: dict[str, Any]) -> str:
    sides = [result['ours'], *filter(None, [result['peer']])]
    titles = ['mmossar', 'peer', 'peer/ours'] if result['peer'] else ['mmossar']
    lines = [
        '{backbone}, {device}, threads: {threads}; {batch} clips a step, '
        '{two_person_clips} with two people'.format(**result),
        ' ' * 18 + ''.join(f'{title:>11}' for title in titles),
    ]
    for title, key, unit, ratio in ROWS:
        cells = ''.join(f'{side[key] * unit:>11,.1f}' for side in sides)
        lines.append(f'{title:<18}{cells}' + (f'{result[ratio]:>11.2f}' if result['peer'] else ''))
    for work, title in ('train', 'A training step'), ('infer', 'Inference'):
        flops, share, peak = (
            result['ours'][f'{work}_{key}'] for key in ('flops', 'peak_share', 'peak_flops')
        )
        lines.append(
            f'{title} is {flops / 1e9:,.2f} GFLOP, at {share:.0%} '
            f'of the matmul peak of {peak / 1e9:,.1f} GFLOP/s.'
        )
    if result['amp']:
        lines.append("mmossar's training step is in bfloat16, and all else in float32.")
    if result['compile']:
        lines.append(f"mmossar's training step was compiled, in {result['compile_seconds']:.0f} s.")
    lines.append(f'Loading and augmenting take {result["load_share"]:.2%} of a training step.')
    return '\n'.join(lines)
