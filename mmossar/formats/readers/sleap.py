"""SLEAP's projects and predictions (``.slp``), and its analysis files. No video is opened."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from mmossar.formats.reader import PoseReader
from mmossar.formats.safe.hdf5 import mentions, read_hdf5, untyped_content
from mmossar.formats.sources import File
from mmossar.poses.clip import check_size
from mmossar.poses.recording import PIECE, Recording
from mmossar.skeleton import Layout
from mmossar.skeleton.names import known_name, layout_of_names, with_edges
from mmossar.utils.errors import InputError
from mmossar.utils.registry import READERS

ANALYSIS = '/(tracks(@dims)?|point_scores|(node|track)_names|edge_inds)|@(transpose|video_.*)'
PROJECT = '/(frames|instances|(pred_)?points|(tracks|videos)_json|metadata@(json|format_id))'
AXES = ('track', 'frame', 'node', 'xy')
BY_HAND, BONE = 0, 1  # SLEAP's types of an instance and of an edge


@READERS.register_module()
class SLEAP(PoseReader):
    """Each video of a project is a recording. An instance placed by hand replaces a prediction."""

    pattern = r'.*\.(slp|h5|hdf5)'
    example = 'clip.slp'

    def takes(self, file: File) -> bool:
        named = file.name.lower().endswith(('.slp', '.analysis.h5'))
        return named or (super().takes(file) and mentions(file, b'track_occupancy', self.max_bytes))

    def read(self, file: File) -> Iterator[Recording]:
        with untyped_content():
            if file.name.lower().endswith('.slp'):
                yield from _project(file.title, read_hdf5(file, PROJECT))
            else:
                yield _analysis(file.title, read_hdf5(file, ANALYSIS))


def _analysis(name: str, parts: dict[str, Any]) -> Recording:
    older = ['track', 'xy', 'node', 'frame'] if parts.get('@transpose', 1) else [*AXES[1:], 'track']
    axes = json.loads(parts['/tracks@dims']) if '/tracks@dims' in parts else older
    keypoints = parts['/tracks'].transpose([axes.index(axis) for axis in AXES])
    nodes, tracks = (_texts(parts[key]) for key in ('/node_names', '/track_names'))
    if len(nodes) != keypoints.shape[2]:
        raise ValueError(f'it names {len(nodes)} nodes, but has {keypoints.shape[2]}')
    layout, order = _layout(name, nodes, parts.get('/edge_inds', np.zeros(0)).tolist())
    if (scores := parts.get('/point_scores')) is not None:
        axes.remove('xy')
        scores = scores.transpose([axes.index(axis) for axis in AXES[:3]])[:, :, order]
        scores = np.where(scores == 0, np.nan, scores)  # A point placed by hand has no score.
    ids = tracks if len(tracks) == len(keypoints) else None
    video = _video(json.loads(parts.get('@video_backend_metadata', '{}')))
    return Recording(name, keypoints[:, :, order], scores, ids, layout=layout, **video)


def _project(name: str, parts: dict[str, Any]) -> Iterator[Recording]:
    frames, instances = parts['/frames'], _without_replaced(parts['/instances'])
    layout, order = _skeleton(name, json.loads(parts['/metadata@json']), instances)
    tracks = dict(enumerate(json.loads(track)[1] for track in parts['/tracks_json']))
    videos = [json.loads(video).get('backend') or {} for video in parts['/videos_json']]
    used = np.unique(frames['video']).tolist()
    owners = frames[instances['frame_id']]
    for video in used:
        own, listed = owners['video'] == video, frames['frame_idx'][frames['video'] == video]
        numbers, listed = owners['frame_idx'][own].astype(int), listed.astype(int)
        facts = _video(videos[video] if video < len(videos) else {})
        found, title = instances[own], name + f'[{video}]' * (len(used) > 1)
        for piece in np.unique(listed // PIECE):
            inside = numbers // PIECE == piece
            keypoints, scores = _points(parts, found[inside], order)
            ids = [tracks.get(track) for track in found['track'][inside].tolist()]
            empty = listed[listed // PIECE == piece]
            yield Recording.from_detections(
                title, numbers[inside], keypoints, scores, ids, empty=empty, layout=layout, **facts
            )
    if not used:
        yield Recording(name, np.zeros((0, 0, len(order), 2)), layout=layout)


def _without_replaced(instances: np.ndarray) -> np.ndarray:
    by_hand = instances['instance_type'] == BY_HAND
    keys = instances['frame_id'].astype(int) << 32 | instances['track'].astype(np.uint32)
    replaced = np.isin(instances['instance_id'], instances['from_predicted'][by_hand])
    replaced |= np.isin(keys, keys[by_hand & (instances['track'] >= 0)])
    return instances[by_hand | ~replaced]


def _points(parts: dict[str, Any], instances: np.ndarray, order: list[int]) -> list[np.ndarray]:
    """The instances' keypoints [N, V, 2] and scores [N, V]."""
    starts = instances['point_id_start'].astype(int)
    if (instances['point_id_end'].astype(int) - starts != len(order)).any():
        raise ValueError(f'an instance does not have the {len(order)} points of its skeleton')
    check_size('', 1, 1, len(order), 3 * len(instances))
    values = np.full((len(instances), len(order), 3), np.nan)
    by_hand = instances['instance_type'] == BY_HAND
    for rows, key in (by_hand, '/points'), (~by_hand, '/pred_points'):
        points = parts[key][starts[rows, None] + order]
        scores = points['score'] if key == '/pred_points' else np.full(points.shape, np.nan)
        stacked = np.stack([points['x'], points['y'], scores], -1)
        values[rows] = np.where(points['visible'][..., None], stacked, np.nan)
    # The first format counted from a pixel's corner, and the later ones from its centre.
    return [values[..., :2] - 0.5 * (parts.get('/metadata@format_id', 1.1) < 1.1), values[..., 2]]


def _skeleton(name: str, metadata: dict, instances: np.ndarray) -> tuple[Layout, list[int]]:
    used = [metadata['skeletons'][at] for at in np.unique(instances['skeleton']).tolist() or [0]]
    graph, *others = (skeleton.get('nx_graph', skeleton) for skeleton in used)
    if any(other['nodes'] != graph['nodes'] for other in others):
        raise InputError('it uses several skeletons. Export each to an analysis file.')
    nodes = [node['id'] for node in graph['nodes']]
    types, edges = [], []
    for link in graph['links']:  # A type is spelt out once, and later given by its number.
        if spelt := link['type'].get('py/reduce'):
            types.append(spelt[1]['py/tuple'][0])
        known = dict(enumerate(types, 1))
        if (types[-1] if spelt else known.get(link['type']['py/id'])) == BONE:
            edges.append([nodes.index(link[end]) for end in ('source', 'target')])
    return _layout(name, [metadata['nodes'][node]['name'] for node in nodes], edges)


def _layout(name: str, nodes: Sequence[str], edges: list) -> tuple[Layout, list[int]]:
    check_size(name, 1, 1, len(nodes), 2)
    layout, order = layout_of_names(tuple(known_name(node) or node for node in nodes), 2)
    return with_edges(layout, edges), list(order)


def _video(backend: dict) -> dict[str, Any]:
    shape = backend.get('shape')
    return dict(fps=backend.get('fps') or None, image_size=(shape[2], shape[1]) if shape else None)


def _texts(array: np.ndarray) -> list[str]:
    return [text.decode() for text in array.tolist()]
