"""Windows' rule, on Linux: a file that is open or mapped cannot be renamed, replaced or deleted."""

import os
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import pytest


@contextmanager
def like_windows(folder):
    """Apply the rule within a folder, and give the list of the files that it refused."""
    if not Path('/proc/self/maps').exists():
        pytest.skip('Only /proc lists the open files')
    refused = []

    def guarded(real):
        def call(path, *args, **keywords):
            opened = {os.path.realpath(link) for link in Path('/proc/self/fd').iterdir()}
            mapped = Path('/proc/self/maps').read_text()
            for file in map(os.path.realpath, (path, *args)):
                ours = Path(file).is_relative_to(folder.resolve()) and not file.endswith('.lock')
                if ours and (file in opened or f'{file}\n' in mapped):
                    refused.append(file)
                    raise PermissionError(13, 'The file is being used by another process', file)
            return real(path, *args, **keywords)

        return call

    with mock.patch.multiple(Path, replace=guarded(Path.replace), unlink=guarded(Path.unlink)):
        yield refused
