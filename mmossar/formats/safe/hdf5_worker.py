"""The script that :mod:`hdf5` runs. It answers requests on stdin until that closes."""

import faulthandler
import io
import math
import pickle
import re
import sys
from pathlib import Path
from typing import Any

MAX_NODES = 10_000


def contents(stream: Any, pattern: str, budget: int) -> dict[str, Any]:
    """The datasets (``/a/b``) and attributes (``/a@name``) whose paths match."""
    import h5py

    found: dict[str, Any] = {}
    with h5py.File(stream) as root:
        nodes = [('', root)]
        for path, node in nodes:
            if len(nodes) > MAX_NODES:
                raise ValueError(f'it has over {MAX_NODES:,} groups and datasets')
            for key in node.attrs:
                if re.fullmatch(pattern, f'{path}@{key}'):
                    found[f'{path}@{key}'] = node.attrs[key]
            if isinstance(node, h5py.Group) and path.count('/') < 2:
                for name in node:  # Any other kind of link may lead to another file.
                    if isinstance(node.get(name, getlink=True), h5py.HardLink):
                        nodes.append((f'{path}/{name}', node[name]))
            elif isinstance(node, h5py.Dataset) and re.fullmatch(pattern, path):
                if node.external or node.is_virtual:
                    raise ValueError(f'its {path} lies in another file, which is not read')
                size = math.prod(length or 1 for length in node.shape or ())
                budget -= max(size, math.prod(node.chunks or ())) * node.dtype.itemsize
                if budget < 0:
                    raise ValueError(f'its {path} expands past the limit for a file of its size')
                found[path] = node[()]
    return {key: value for key, value in found.items() if not isinstance(value, h5py.Empty)}


def serve() -> None:
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        source, pattern, budget, seconds = pickle.load(sys.stdin.buffer)
        faulthandler.dump_traceback_later(seconds, exit=True)
        try:
            with (
                Path(source).open('rb') if isinstance(source, str) else io.BytesIO(source) as stream
            ):
                answer = pickle.dumps(contents(stream, pattern, budget))
        except Exception as error:  # h5py raises many kinds on a damaged file.
            answer = pickle.dumps(str(error) or type(error).__name__)
        faulthandler.cancel_dump_traceback_later()
        sys.stdout.buffer.write(answer)
        sys.stdout.buffer.flush()


if __name__ == '__main__':
    serve()
