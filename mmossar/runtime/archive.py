"""The model file: a zip of the manifest, the ONNX graph, the weights and any templates."""

import json
import zipfile
from pathlib import Path

from mmossar.formats.safe.bounded import open_zip, read_member
from mmossar.runtime.graph import METADATA
from mmossar.runtime.manifest import Manifest, checked, parse
from mmossar.utils.files import atomic_write

MAX_BYTES = {'manifest.json': 2**26, 'graph.onnx': 2**31, 'weights.pt': 2**31}
TEMPLATES, MAX_TEMPLATE_BYTES = 'templates.f32', 2**30


def write(path: Path, manifest: Manifest, graph: bytes, weights: bytes, templates: bytes) -> None:
    """Store the parts uncompressed and undated, so that equal models make equal files."""
    manifest = checked(manifest)
    if json.dumps(manifest).encode() not in graph:
        graph = _with_current_metadata(graph)
    parts = json.dumps(manifest, indent=2).encode(), graph, weights
    with atomic_write(path) as file, zipfile.ZipFile(file, 'w') as archive:
        for name, data in zip(MAX_BYTES, parts):
            archive.writestr(zipfile.ZipInfo(name), data)
        if templates:
            archive.writestr(zipfile.ZipInfo(TEMPLATES), templates)


def _with_current_metadata(graph: bytes) -> bytes:
    """Migrate the graph's own copy of the manifest, which names clips in version 1."""
    import onnx

    model = onnx.load_from_string(graph)
    for entry in model.metadata_props:
        if entry.key == METADATA:
            entry.value = json.dumps(checked(parse(entry.value)))
    return model.SerializeToString()


def is_archive(path: Path) -> bool:
    """Whether the file starts as a zip does, even if it is cut short."""
    with path.open('rb') as file:
        return file.read(2) == b'PK'


def read_graph(path: Path) -> bytes:
    if not 0 < path.stat().st_size <= MAX_BYTES['graph.onnx']:
        raise ValueError(f'it has {path.stat().st_size:,} bytes')
    return path.read_bytes()


def read(path: Path) -> tuple[Manifest, bytes, bytes, bytes]:
    with open_zip(str(path), 'it', path.stat().st_size) as archive:
        manifest, graph, weights = (read_member(archive, *part) for part in MAX_BYTES.items())
        has_templates = TEMPLATES in archive.namelist()
        templates = read_member(archive, TEMPLATES, MAX_TEMPLATE_BYTES) if has_templates else b''
    return parse(manifest), graph, weights, templates
