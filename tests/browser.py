"""What headless Chromium makes of a page."""

import html
import json
import os
import queue
import re
import shutil
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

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


def chromium(folder):
    """The command that starts it, with a profile in ``folder``."""
    browser = shutil.which('chromium') or shutil.which('chromium-browser')
    if not browser:
        pytest.skip('chromium is not on PATH')
    return [
        *(browser, '--headless', '--disable-gpu', '--disable-quic', '--no-first-run'),
        *('--disable-sync', '--disable-background-networking', '--disable-component-update'),
        *('--allow-file-access-from-files', f'--user-data-dir={folder / "profile"}'),
        *(['--no-sandbox'] if hasattr(os, 'geteuid') and os.geteuid() == 0 else []),
    ]


def seen_in_chromium(page, folder, width, more=''):
    """The probe's findings. ``more`` adds entries of JavaScript, with no double quote."""
    probe = folder / 'probe.html'
    probe.write_text(PROBE.format(page.as_uri(), width, more))
    command = [*chromium(folder), '--virtual-time-budget=1000', '--dump-dom', probe.as_uri()]
    dom = subprocess.run(command, capture_output=True, check=True, timeout=180).stdout.decode()
    return json.loads(html.unescape(re.search('<pre>(.*?)</pre>', dom)[1]))


def posted_by(page, folder):
    """Serve ``folder`` to this machine, open a page in it, and return the JSON that it posts."""
    posts = queue.Queue()

    class Handler(SimpleHTTPRequestHandler):
        def do_POST(self):
            posts.put(json.loads(self.rfile.read(int(self.headers['Content-Length']))))

    with ThreadingHTTPServer(('127.0.0.1', 0), partial(Handler, directory=folder)) as server:
        command = [*chromium(folder), f'http://127.0.0.1:{server.server_port}/{page}']
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as browser:
            try:
                return posts.get(timeout=180)
            finally:
                browser.terminate()
                server.shutdown()
