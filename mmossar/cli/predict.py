"""Name the action in each clip, or say that it is unknown."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from mmossar.cli._answers import (
    add_model_and_inputs,
    clips_of,
    plain_warnings,
    print_json,
    printable,
)
from mmossar.utils.checks import check_positive
from mmossar.utils.errors import InputError
from mmossar.utils.files import atomic_write, check_writable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from mmossar.runtime import Model, Prediction, Span

PICTURES = dict(plot=('.png', '.svg', '.pdf'), animate=('.gif',))


def configure(parser: ArgumentParser) -> None:
    add_model_and_inputs(parser)
    parser.add_argument(
        '--explain',
        action='store_true',
        help='name the body parts and frames that differ from the nearest class; --plot draws them',
    )
    add = parser.add_argument_group('long recordings (each implies --timeline)').add_argument
    add('--timeline', action='store_true', help='cut each input into labelled and unknown spans')
    add('--window', type=int, metavar='FRAMES', help="a typical action's (default: as trained)")
    add('--plot', type=Path, metavar='FILE', help='draw the spans: .png, .svg or .pdf')
    add('--animate', type=Path, metavar='FILE', help='draw the moving skeleton: .gif')


def run(args: Namespace) -> None:
    from mmossar.runtime import load

    _check_pictures(args)
    model = load(args.model)
    if args.explain:
        return _explain(args, model)
    answers: Sequence[Prediction]
    with plain_warnings():
        if args.timeline or args.plot or args.animate or args.window is not None:
            answers = spans = [span for path in args.inputs for span in _spans(args, model, path)]
            titles = [f'{span.name}[{span.start}:{span.stop}]' for span in spans]
            _draw(args, model, spans)
        else:
            answers = model.predict(clips_of(args, model))
            titles = [answer.name for answer in answers]
    if args.json:
        print_json(map(vars, answers))
    else:
        width = max(map(len, titles), default=0)
        for title, answer in zip(titles, answers):
            print(f'{printable(title):<{width}}  {printable(_describe(answer))}')


def _spans(args: Namespace, model: 'Model', path: str) -> Iterator['Span']:
    from mmossar.runtime.inputs import Inputs

    if args.fps is None:
        return model.timeline(path, args.window, args.layout, args.columns)
    fps = check_positive('fps', args.fps)
    pieces = Inputs(model.layout, args.layout, args.columns).pieces(path, 1)
    return model.timeline((replace(each, fps=each.fps or fps) for each in pieces), args.window)


def _explain(args: Namespace, model: 'Model') -> None:
    if args.timeline or args.animate or args.window is not None:
        raise InputError('--explain takes clips of one action. Leave out the timeline options.')
    with plain_warnings():
        explanations = model.explain(clips_of(args, model))
    if args.plot:
        from mmossar.visualization.explanation import explanation_plot

        if len(explanations) != 1:
            raise InputError(f'--plot draws one clip, and there are {len(explanations):,}.')
        _save(explanation_plot(explanations[0]), args.plot)
    if args.json:
        return print_json(each.as_dict() for each in explanations)
    for each in explanations:
        print(printable(f'{each.name}  {_describe(each)}'))
        for line in each.lines():
            print(f'    {printable(line)}')


def _save(figure: 'Figure', path: Path) -> None:
    with atomic_write(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower())


def _describe(answer: 'Prediction') -> str:
    if answer.reason:
        return f'{"":>7}  unknown: {answer.reason}'
    name = f'unknown (nearest: {answer.nearest})' if answer.label is None else answer.label
    note = f' (people dropped: {answer.dropped})' if answer.dropped else ''
    return f'{answer.score:>7.3f}  {name}{note}' + (f': {answer.hint}' if answer.hint else '')


def _check_pictures(args: Namespace) -> None:
    for option, suffixes in PICTURES.items():
        if path := getattr(args, option):
            if path.suffix.lower() not in suffixes:
                raise InputError(f'--{option} {path}: name a {" or ".join(suffixes)} file.')
            if len(args.inputs) > 1:
                raise InputError(f'--{option} draws one recording. Give one input.')
            check_writable(path)


def _draw(args: Namespace, model: 'Model', spans: Sequence['Span']) -> None:
    if args.plot:
        from mmossar.visualization.timeline import timeline_plot

        _save(timeline_plot(spans, model.threshold), args.plot)
    if args.animate:
        from mmossar.formats import read_frames
        from mmossar.visualization.animation import animate

        frames = read_frames(args.inputs[0], model.layout, args.layout, columns=args.columns)
        animate(args.animate, frames, model.layout, spans)
