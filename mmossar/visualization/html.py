"""Self-contained HTML pages: a template whose values are escaped, with its figures inside it."""

import base64
import io
import re
import warnings
from pathlib import Path
from typing import Any

import jinja2
import matplotlib.style
from matplotlib.figure import Figure

from mmossar import __version__

# Text stays text, for the browser's fonts. The salt makes one input give one page, byte for byte.
STYLE = {'svg.fonttype': 'none', 'svg.hashsalt': 'mmossar'}


def render(template: Path, **values: Any) -> str:
    """Fill a template, which also gets ``version`` and ``data_url(figure)``."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(template.parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template(template.name)
    with matplotlib.style.context(['default', STYLE]), warnings.catch_warnings():
        warnings.filterwarnings('ignore', 'Glyph .* missing from')
        return page.render(**values, data_url=_data_url, version=__version__)


def pdf(figure: Figure) -> bytes:
    """A figure as a PDF, the same for one input."""
    file = io.BytesIO()
    with matplotlib.rc_context({'pdf.fonttype': 42}):  # Publishers refuse Type 3 fonts.
        figure.savefig(file, format='pdf', dpi=300, metadata=dict(CreationDate=None))
    return file.getvalue()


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
