"""The ``mmossar`` command. Each subcommand is a module with ``configure`` and ``run``.

A subcommand imports its work inside ``run``, so that ``--help`` loads no library.
"""

import argparse
import importlib
import os
import pkgutil
import sys
from collections.abc import Sequence

from mmossar import __doc__ as summary
from mmossar import __version__
from mmossar.cli._options import estimating
from mmossar.utils.errors import InputError
from mmossar.utils.extras import full_install
from mmossar.utils.text import escaping_stdout


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog='mmossar', description=summary)
    parser.add_argument('--version', action='version', version=f'mmossar {__version__}')
    commands = parser.add_subparsers(title='commands', metavar='COMMAND', required=True)
    for name in (found.name for found in pkgutil.iter_modules(__path__)):
        if not name.startswith('_'):
            module = importlib.import_module(f'{__name__}.{name}')
            command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
            module.configure(command)
            command.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    args = build_parser().parse_args(argv)
    try:
        with escaping_stdout(), full_install(), estimating(args):
            args.run(args)
    except BrokenPipeError:  # The reader has had enough, as `head` has.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (InputError, OSError) as error:
        print(f'mmossar: {error}', file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
