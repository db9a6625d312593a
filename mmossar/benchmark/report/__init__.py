"""The report on a benchmark's folder: one HTML page, and its tables as CSV, LaTeX and Markdown."""

from contextlib import ExitStack
from pathlib import Path

from filelock import FileLock

from mmossar.benchmark.report.markup import latex, markdown
from mmossar.benchmark.report.page import page
from mmossar.benchmark.report.sheets import cells_csv, confusions_csv, summary_csv
from mmossar.benchmark.report.studies import Grid, measure_grid
from mmossar.benchmark.results import Results
from mmossar.utils.files import atomic_write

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
    texts = {Path(out, name): writer(grid) for name, writer in WRITERS.items()}
    Path(out).mkdir(parents=True, exist_ok=True)
    # No file is replaced until all are written, so a full disk leaves the earlier report whole.
    with FileLock(Path(out, '.report.lock')), ExitStack() as unfinished:
        for path, text in texts.items():
            file = unfinished.enter_context(atomic_write(path))
            file.write(text.encode())
            file.flush()
    return grid
