"""What headless Chromium makes of a page."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

PROBE = """<pre></pre><iframe src="{}" width="{}" height="800" onload="setTimeout(() => {{
  const page = this.contentDocument, all = (tag) => [...page.querySelectorAll(tag)];
  all('details').forEach((each) => each.open = true);
  document.querySelector('pre').textContent = JSON.stringify({{
    widths: all('img').map((each) => each.naturalWidth),
    cells: all('th, td').map((each) => each.innerText),
    injected: all('script, i').length,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    {}
  }})}}, 100)"></iframe>"""


def seen_in_chromium(page, folder, width, more=''):
    """The probe's findings. ``more`` adds entries of JavaScript, with no double quote."""
    browser = shutil.which('chromium') or shutil.which('chromium-browser')
    if not browser:
        pytest.skip('chromium is not on PATH')
    probe = folder / 'probe.html'
    probe.write_text(PROBE.format(page.as_uri(), width, more))
    flags = [
        *('--headless', '--disable-gpu', '--disable-quic', '--no-first-run', '--disable-sync'),
        *('--disable-background-networking', '--disable-component-update'),
        *('--allow-file-access-from-files', f'--user-data-dir={folder / "profile"}'),
        *(['--no-sandbox'] if hasattr(os, 'geteuid') and os.geteuid() == 0 else []),
    ]
    command = [browser, *flags, '--virtual-time-budget=1000', '--dump-dom', probe.as_uri()]
    dom = subprocess.run(command, capture_output=True, check=True, timeout=180).stdout.decode()
    return json.loads(html.unescape(re.search('<pre>(.*?)</pre>', dom)[1]))
