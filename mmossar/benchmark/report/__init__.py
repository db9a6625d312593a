"""The report on a benchmark's folder: one HTML page, and its tables as CSV, LaTeX and Markdown."""

from pathlib import Path

from mmossar.benchmark.report.markup import latex, markdown
from mmossar.benchmark.report.page import page
from mmossar.benchmark.report.sheets import cells_csv, confusions_csv, summary_csv
from mmossar.benchmark.report.studies import Grid, measure_grid
from mmossar.benchmark.results import Results
from mmossar.files import write_text

__all__ = ['write_report']

WRITERS = {
    'cells.csv': cells_csv,
    'summary.csv': summary_csv,
    'confusions.csv': confusions_csv,
    'tables.tex': latex,
    'tables.md': markdown,
    'report.html': page,
}


def write_report(folder: str | Path, out: str | Path, baseline: str | None = None) -> Grid:
    """Write the report on ``folder`` into ``out``, and return what it was drawn from.

    ``baseline`` is a method, or ``method+scorer``. By default: softmax, or source_only.
    """
    grid = measure_grid(Results(folder), baseline)
    for name, writer in WRITERS.items():
        write_text(Path(out) / name, writer(grid))
    return grid
