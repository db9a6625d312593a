"""A hand-built model of held postures, which needs no training and no torch.

Its score is the cosine between a clip's summed pose and the nearest known posture.
"""

import json

import numpy as np
import onnx

from mmossar import Layout, Model
from mmossar.runtime.manifest import checked

LABELS = ['wave', 'bow', 'kick']  # Postures 0 to 2. Any other number is an unknown one.
THRESHOLD = 0.95

GRAPH = """
<ir_version: 9, opset_import: ["" : 18]>
postures (float[N, M, T, V, C] keypoints)
    => (int64[N] class, float[N] score, bool[N] known, bool[N] usable, float[N, F] features)
<int64[2] people_and_frames = {1, 2}, int64[1] one = {1}, float tiny = {1e-9}>
{
    total = ReduceSum <keepdims = 0> (keypoints, people_and_frames)
    centre = ReduceMean (total, one)
    body = Sub (total, centre)
    flat = Flatten (body)
    length = ReduceL2 (flat, one)
    safe = Max (length, tiny)
    features = Div (flat, safe)
    cosines = MatMul (features, postures)
    class = ArgMax <axis = 1, keepdims = 0> (cosines)
    score = ReduceMax <keepdims = 0> (cosines, one)
    size = Squeeze (length, one)
    usable = Greater (size, tiny)
    known = GreaterOrEqual (score, threshold)
}
"""


def posture(number, joints=17, coords=2):
    pose = np.random.default_rng(number).normal(0, 50, (joints, coords))
    return pose - pose.mean(0)


def act(number, frames=30, seed=0, joints=17, coords=2):
    """Hold a posture with a tremor, in the middle of an image, [T, V, C]."""
    tremor = np.random.default_rng([number, seed]).normal(0, 6, (frames, joints, coords))
    return (300 + posture(number, joints, coords) + tremor).astype(np.float32)


def nobody(frames):
    return np.full((frames, 17, 2), np.nan, np.float32)


def make_model(labels=LABELS, layout='coco17', coords=2, people=1, window=32):
    settings = dict(layout=layout, coords=coords, people=people, window=window, upright=[-1, 1])
    manifest = checked(dict(labels=labels, threshold=THRESHOLD, accept=0.95, **settings))
    joints = len(Layout.of(layout).joints)
    known = np.stack([posture(k, joints, coords).ravel() for k in range(len(labels))], 1)
    constants = dict(postures=known / np.linalg.norm(known, axis=0), threshold=THRESHOLD)
    graph = onnx.parser.parse_model(GRAPH)
    for name, value in constants.items():
        graph.graph.initializer.append(onnx.numpy_helper.from_array(np.array(value, 'f'), name))
    onnx.helper.set_model_props(graph, dict(mmossar=json.dumps(manifest)))
    return Model(manifest, graph.SerializeToString(), b'opaque')


def write_clips(folder, clips):
    """Save named arrays as .npy files, and return their paths."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, clip in clips.items():
        np.save(folder / f'{name}.npy', clip)
    return [folder / f'{name}.npy' for name in clips]
