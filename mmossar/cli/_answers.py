"""What the commands that run a model share."""

import json
import sys
import warnings
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mmossar.cli._options import add_reading

if TYPE_CHECKING:
    from mmossar.formats import Clip
    from mmossar.runtime import Model


def add_model_and_inputs(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add('model', metavar='MODEL', type=Path, help='a model file, or an exported .onnx')
    add('inputs', metavar='INPUT', nargs='+', help='pose files, videos, folders, zips, or camera')
    add('--json', action='store_true', help='print a JSON list')
    add_reading(parser, "the joints of files that do not say, if not the model's", fps=True)


def clips_of(args: Namespace, model: 'Model') -> Iterator['Clip']:
    from mmossar.formats import read_inputs

    return read_inputs(args.inputs, model.layout, args.layout, columns=args.columns, fps=args.fps)


@contextmanager
def plain_warnings() -> Iterator[None]:
    """Say each warning once, at the end, with no source line."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter('default', UserWarning)
        yield
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        print(f'Note: {message}', file=sys.stderr)


def print_json(items: Iterable[dict[str, Any]]) -> None:
    print(json.dumps(list(items), indent=2))


def printable(value: Any) -> str:
    """Keep a name to one line, and its control characters from the terminal."""
    return ''.join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))
