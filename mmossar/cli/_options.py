"""The arguments that several commands share."""

import io
import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from contextlib import AbstractContextManager, nullcontext, redirect_stderr, suppress
from pathlib import Path
from typing import Any

from mmossar.utils.errors import InputError
from mmossar.utils.files import check_writable


def add_config(parser: ArgumentParser) -> None:
    parser.add_argument('config', metavar='CONFIG', help="a file, or a shipped config's name")
    add_options(parser)
    parser.add_argument('--launcher', choices=['none', 'pytorch', 'slurm'], default='none')
    parser.add_argument(
        '--check',
        type=int,
        nargs='?',
        const=1,
        metavar='RANKS',
        help='check the config, data and files for this many ranks, then stop',
    )


def as_a_rank(args: Namespace) -> AbstractContextManager:
    """Join the other ranks before anything can fail: they would wait for one that never came."""
    if args.launcher == 'none' or args.check is not None:
        return nullcontext()
    from mmossar.engine.launch import launched

    given: Any = {}
    with (
        suppress(InputError, AttributeError),
        redirect_stderr(io.StringIO()),
    ):  # The ranks will meet it.
        given = dict(config_of(args).get('env_cfg', {}).get('dist_cfg', {}).items())
    return launched(args.launcher, given.get('backend', 'nccl'), given.get('timeout'))


def config_of(args: Namespace, **flags: Any) -> Any:
    """The config of ``train`` or ``test``, with its options."""
    from mmossar.engine.config import FIT_KEYS, check_options, override, read

    options = pairs(args.cfg_options)
    check_options(options, FIT_KEYS, 'It is for `mmossar fit`.')
    return override(read(args.config), options | flags)


def import_layouts(args: Namespace, *fragments: str) -> None:
    """Import the ``custom_imports`` of the options and fragments, for a layout that they bring."""
    named = {kind: getattr(args, kind) for kind in fragments}
    if args.cfg_options or any(named.values()):
        from mmossar.engine.recipe import take_options

        take_options(pairs(args.cfg_options), **named)


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        '--cfg-options',
        nargs='+',
        action='extend',
        default=[],
        metavar='KEY=VALUE',
        help='override the config, as in data.split=2 or method.streams=[joint,bone]',
    )


def add_reading(parser: ArgumentParser, layout: str, fps: bool = False) -> None:
    """The options that say what the user's files do not. ``layout`` is that option's help."""
    add = parser.add_argument
    add('--layout', metavar='NAME', help=f'{layout}: a name, or a layout file')
    add(
        '--columns',
        type=_columns,
        metavar='ROLE=TITLE,...',
        help="what a table's columns are, as in clip=session,frame=n,ignore=a,ignore=b",
    )
    if fps:
        add('--fps', type=float, metavar='N', help='the frame rate, where the files do not say')
    add_estimation(parser)


def add_estimation(parser: ArgumentParser) -> None:
    add = parser.add_argument_group('videos and cameras').add_argument
    add('--estimator', metavar='NAME', help='BlazePose (default), or a YOLO pose .onnx file')
    add(
        '--estimator-options',
        nargs='+',
        metavar='KEY=VALUE',
        help='as in min_score=0.3 max_people=2',
    )
    add('--tracker', metavar='NAME', help='default: ConstantVelocity')
    add('--no-cache', dest='cache', action='store_const', const=False, help='keep no poses')
    add('--seconds', type=float, metavar='N', help='to watch a camera (default: until Ctrl-C)')


def estimating(args: Namespace) -> AbstractContextManager:
    """Put the options of :func:`add_estimation` in force, if any were given."""
    given = {key: getattr(args, key, None) for key in ('estimator', 'tracker', 'cache', 'seconds')}
    settings = {key: value for key, value in given.items() if value is not None}
    if words := getattr(args, 'estimator_options', None):
        settings |= pairs(words)
    if not settings:
        return nullcontext()
    from mmossar.formats.video.estimation import PoseEstimation

    return PoseEstimation(**settings)


def add_untrimmed(parser: ArgumentParser) -> None:
    add = parser.add_argument_group('recordings with intervals').add_argument
    add('--trimmed', action='store_true', help='use the intervals as clips, with no background')
    add('--background', nargs='*', metavar='LABEL', help='the labels that mean no action')


def _columns(text: str) -> dict[str, Any]:
    titles: dict[str, list[str]] = {}
    for role, _, title in (word.partition('=') for word in re.split(r',(?=\s*\w+=)', text)):
        if not title.strip():
            raise ArgumentTypeError(f'{text}: write ROLE=TITLE, with commas between several')
        titles.setdefault(role.strip().lower(), []).append(title.strip())
    return {role: own if own[1:] else own[0] for role, own in titles.items()}


def pairs(words: list[str]) -> dict[str, Any]:
    """Parse KEY=VALUE words as mmengine does."""
    from mmengine import DictAction

    parsed = Namespace()
    for option in words:
        try:
            DictAction([], 'options')(ArgumentParser(), parsed, [option])
        except (AssertionError, RecursionError, ValueError):
            raise InputError(
                f'{option}: write KEY=VALUE with no spaces, and close each bracket. '
                "Set a dict's entries one by one, as in scorer.threshold.type=otsu."
            ) from None
    return getattr(parsed, 'options', {})


def check_out(path: Path) -> None:
    """Refuse a path for a model file that is not writable, or is named like something else."""
    check_writable(path)
    if path.suffix.lower() in ('.onnx', '.pth', '.py', '.csv', '.json', '.npy', '.npz', '.pkl'):
        raise InputError(
            f'--out {path} is no name for a model file. End it in .mmossar; '
            '`mmossar export` then makes an ONNX file of it.'
        )


def add_only(parser: ArgumentParser) -> None:
    parser.add_argument(
        '--only',
        nargs='+',
        action='extend',
        default=[],
        metavar='AXIS=VALUES',
        help='a part of the grid, as in dataset=ntu60 split=1,2',
    )


def only(args: Namespace) -> dict[str, list[str]]:
    return {axis: text.split(',') for axis, _, text in (each.partition('=') for each in args.only)}
