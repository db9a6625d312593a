"""The code blocks of the README and the docs, and the commands in them."""

import re
import shlex
import textwrap
from itertools import groupby
from pathlib import Path
from string import Template

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob('*.md'), *ROOT.glob('docs/*.md')])


def blocks(page):
    """Each fenced block's language and text."""
    found = re.findall(r'^ *```(\S*)\n(.*?)^ *```', page.read_text('utf-8'), re.M | re.S)
    return [(kind, textwrap.dedent(text)) for kind, text in found]


def script(kind, text):
    """A block as a user would type it: with its optional arguments, and without its output."""
    text = text.replace('\\\n', ' ')
    if kind == 'console':
        text = '\n'.join(re.findall(r'^\$ (.*)', text, re.M))
    return re.sub(r'(?<= )\[(.*?)\]', r'\1', text).replace(' ...', '')


def commands(text):
    """Each command's variables and words, with ``$names`` and file patterns expanded."""
    shell = {}
    for line in text.splitlines():
        lexer = shlex.shlex(Template(line).safe_substitute(shell), None, True, '&|;')
        lexer.whitespace_split = True
        for is_operator, group in groupby(lexer, {'&&', '||', '|', ';', '&'}.__contains__):
            words, variables = [] if is_operator else list(group), {}
            while words and re.match(r'\w+=', words[0]):
                variables.update([words.pop(0).split('=', 1)])
            if words:
                yield variables, [each for word in words for each in _expanded(word)]
            else:
                shell |= variables


def _expanded(word):
    found = Path().glob(word) if re.match(r'\w.*[*[]', word) else []
    return sorted(map(str, found)) or [word]
