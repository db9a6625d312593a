"""The HTML page. It has no script, and its figures are inside it."""

import base64
import io
import re
import warnings
from pathlib import Path

import jinja2
import matplotlib.style
from matplotlib.figure import Figure
from tqdm import tqdm

from mmossar import __version__
from mmossar.benchmark.report import figures, tables
from mmossar.benchmark.report.studies import Grid, varying_facts

# Text stays text, for the browser's fonts. The salt makes one grid give one page, byte for byte.
STYLE = {'svg.fonttype': 'none', 'svg.hashsalt': 'mmossar'}


def page(grid: Grid) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    template = environment.get_template('page.html')
    with matplotlib.style.context(['default', STYLE]), warnings.catch_warnings():
        warnings.filterwarnings('ignore', 'Glyph .* missing from')
        return template.render(
            grid=grid,
            studies=tqdm(grid.studies.items(), 'Drawing', leave=False, disable=None),
            tables=tables,
            figures=figures,
            varying_facts=varying_facts,
            data_url=_data_url,
            version=__version__,
        )


def _data_url(figure: Figure) -> str:
    text = io.StringIO()
    figure.savefig(text, format='svg', dpi=130, metadata=dict(Date=None))
    # Paths are most of the bytes, and a tenth of a point is finer than a screen.
    svg = re.sub(
        r'(?<=<path d=")[^"]+',
        lambda path: re.sub(r'(\.\d)\d*\s*', r'\1 ', path[0]),
        text.getvalue(),
    )
    return f'data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}'
