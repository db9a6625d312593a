"""Measure a model on labelled clips or intervals, where a label that it lacks is unknown."""

import json
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from mmossar.cli._answers import plain_warnings, printable
from mmossar.cli._options import add_reading, add_untrimmed

if TYPE_CHECKING:
    from mmossar.evaluation.tables import Result, Table


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add('model', metavar='MODEL', type=Path, help='a model file, or an exported .onnx')
    add('data', metavar='DATA', help='a folder for each class, or annotated recordings')
    add('--json', action='store_true', help='print a JSON object')
    add('--report', type=Path, metavar='PAGE', help='write a .html page that shows the mistakes')
    add_reading(parser, "the joints of files that do not say, if not the model's", fps=True)
    add_untrimmed(parser)


def run(args: Namespace) -> None:
    from mmossar.apis.evaluate import evaluate

    keys = 'layout', 'columns', 'fps', 'report', 'trimmed', 'background'
    settings = {key: getattr(args, key) for key in keys}
    with plain_warnings():
        result = evaluate(args.model, args.data, **settings)
    print(json.dumps(result, indent=2) if args.json else '\n'.join(_lines(result)))
    if args.report:
        print(f'Saved {args.report}', file=sys.stderr)


def _lines(result: 'Result') -> Iterator[str]:
    from mmossar.evaluation import event_tables, tables

    own = event_tables if 'recordings' in result else tables
    yield from map(printable, own.counts(result))
    yield ''
    yield from (f'{figure:>7}  {title}' for figure, title in own.headline(result))
    for table in own.tables(result):
        yield from ('', table.title, *_aligned(table))


def _aligned(table: 'Table') -> Iterator[str]:
    rows = [[printable(cell) for cell in row] for row in (table.header, *table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows)]
    for row in rows:
        cells = (f'  {cell:{side}{width}}' for cell, side, width in zip(row, table.align, widths))
        yield ''.join(cells).rstrip()
