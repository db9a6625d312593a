"""Turn a benchmark's folder into one HTML page, with CSV, LaTeX and Markdown tables."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from mmossar.cli._options import add_only, only


def configure(parser: ArgumentParser) -> None:
    parser.add_argument('folder', type=Path, metavar='DIR', help='what `mmossar benchmark` filled')
    parser.add_argument(
        '--baseline',
        metavar='METHOD',
        help='what to compare with: a method, or METHOD+SCORER (default: softmax, or source_only)',
    )
    parser.add_argument('--out', type=Path, metavar='FOLDER', help='default: DIR/report')
    parser.add_argument(
        '--metrics', nargs='+', default=[], metavar='NAME', help='these alone; the first leads'
    )
    add_only(parser)


def run(args: Namespace) -> None:
    from mmossar.benchmark.report import write_report

    out = args.out or args.folder / 'report'
    grid = write_report(args.folder, out, args.baseline, args.metrics, only(args))
    print(f'{grid.progress()}. Open {out / "report.html"}; the tables and figures are beside it.')
