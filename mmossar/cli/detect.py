"""Find who did what, and when, in untrimmed recordings or a camera."""

import json
import sys
import threading
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mmossar.cli._answers import add_model_and_inputs, plain_warnings, printable
from mmossar.utils.errors import InputError
from mmossar.utils.files import check_writable
from mmossar.utils.processes import on_interrupt

if TYPE_CHECKING:
    from mmossar.formats import Recording
    from mmossar.runtime import Event, Model


def configure(parser: ArgumentParser) -> None:
    add_model_and_inputs(parser)
    add = parser.add_argument
    add('--out', type=Path, metavar='TABLE', help='write the events: .csv')
    add('--render', type=Path, metavar='VIDEO', help='draw them: .mp4, .mov, .mkv, .webm or .gif')


def run(args: Namespace) -> None:
    from mmossar.formats.sources import Camera
    from mmossar.runtime import load
    from mmossar.runtime.event_table import write_events

    if args.out:
        _check_table(args.out, args.inputs)
    model, interrupt, events = load(args.model), threading.Event(), list['Event']()
    counts = Counter(dict.fromkeys([*model.labels, None], 0))
    with plain_warnings(), _rendering(model, args) as detecting:
        with _json_list() if args.json else nullcontext(_print_line) as show:
            for event in _events(detecting.detect, args, model.layout, interrupt):
                show(event)
                counts[event.label] += 1
                events += [event] * bool(args.out)
        each = (f'{"unknown" if label is None else label} {n:,}' for label, n in counts.items())
        summary = printable(f'Events: {counts.total():,} ({", ".join(each)})')
        print(summary, file=sys.stderr if args.json else sys.stdout)
        if args.out:
            write_events(args.out, events)
    if saved := [str(path) for path in (args.out, args.render) if path and path.exists()]:
        print(f'Saved {" and ".join(saved)}', file=sys.stderr)
    if interrupt.is_set() and not all(map(Camera.of, args.inputs)):
        raise KeyboardInterrupt


def _rendering(model: 'Model', args: Namespace) -> AbstractContextManager:
    """What has the model's ``detect``, and draws what that found once the block ends."""
    if not args.render:
        return nullcontext(model)
    if len(args.inputs) > 1:
        raise InputError('--render draws one recording. Give one input.')
    from mmossar.apis.render import Rendering

    return Rendering(model, args.inputs[0], args.render)


def _events(
    detect: Callable, args: Namespace, layout: Any, interrupt: threading.Event
) -> Iterator['Event']:
    from mmossar.formats import read_recordings

    try:
        for pieces in read_recordings(args.inputs, args.layout or layout, args.columns):
            yield from detect(_until(interrupt, pieces), args.fps, args.layout)
            if interrupt.is_set():
                return
    except KeyboardInterrupt:
        interrupt.set()


def _until(interrupt: threading.Event, pieces: Iterable['Recording']) -> Iterator['Recording']:
    """Ctrl-C ends a recording after its present piece, so that events under way are reported."""
    piece = None
    try:
        for piece in pieces:
            with on_interrupt(interrupt):
                yield piece
            if interrupt.is_set():
                return
    except KeyboardInterrupt:
        interrupt.set()
        if piece is None:
            raise


def _print_line(event: 'Event') -> None:
    from mmossar.poses.intervals import track_name

    frames = f'{event.start}-{event.stop}'
    seconds = '{:.2f}-{:.2f} s'.format(*event.seconds) if event.seconds else ''
    label = f'unknown (nearest: {event.nearest})' if event.label is None else event.label
    cells = [event.name, f'person {track_name(event.person)}', f'frames {frames:<11}']
    cells += [f'{seconds:<15}'] * bool(seconds)
    print(printable('  '.join([*cells, f'{event.score:>7.3f}', str(label)])), flush=True)


@contextmanager
def _json_list() -> Iterator[Any]:
    """Print a list an event at a time, on a line each. It is closed unless there is an error."""
    mark = '['

    def show(event: 'Event') -> None:
        nonlocal mark
        print(mark, json.dumps(vars(event) | dict(seconds=event.seconds)), flush=True)
        mark = ','

    yield show
    print('[]' if mark == '[' else ']')


def _check_table(out: Path, inputs: Sequence[str]) -> None:
    """Refuse to replace a file among the inputs, unless it is an earlier table of events."""
    from mmossar.formats.annotations.search import is_detected
    from mmossar.formats.sources import walk

    if out.suffix.lower() != '.csv':
        raise InputError(f'--out {out} is a table. End its name in .csv.')
    check_writable(out)
    among = out.exists() and any(out.resolve().is_relative_to(Path(at).resolve()) for at in inputs)
    if among and not is_detected(next(walk(out))):
        raise InputError(f'--out {out} would replace one of the inputs. Name another file.')
