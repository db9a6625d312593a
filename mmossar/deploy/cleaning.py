"""What ``mmossar.poses`` does to an array of keypoints, as an ONNX graph.

The coordinates come first here, [C, M, T, V]: ONNX Runtime is slow along a short last axis.
A reduced axis stays, with a size of 1.
"""

import numpy as np
from onnx import GraphProto, TensorProto, helper

from mmossar.deploy.symbols import Symbol
from mmossar.poses.actors import MIN_CONFIDENCE
from mmossar.poses.outliers import GAP, LARGE, MIN_INLIER_FRACTION, MIN_INLIERS, SENTINELS, SMALL
from mmossar.poses.people import MIN_JOINTS, MOTION_WEIGHT, ROUNDING, TIE

FLOAT = TensorProto.FLOAT


def cleaning_graph(people: int, joints: int, coords: int) -> GraphProto:
    """Keep the main ``people`` of raw keypoints [M, T, V, C or C + 1], and the frames with them.

    It gives the poses [1, people, T', V, C], T' being 1 or more, and whether the first has a body.
    """
    port = helper.make_tensor_value_info
    raw = port('cleaning.keypoints', FLOAT, [None, None, joints, None])
    clean = port('cleaning.poses', FLOAT, [1, people, None, joints, coords])
    usable = port('cleaning.usable', TensorProto.BOOL, [])
    graph = helper.make_graph([], 'cleaning', [raw], [clean, usable])
    for found, output in zip(_clean(Symbol(graph, raw.name), people, joints, coords), graph.output):
        graph.node.append(helper.make_node('Identity', [found.name], [output.name]))
    return graph


def _clean(keypoints: Symbol, people: int, joints: int, coords: int) -> tuple[Symbol, Symbol]:
    # One more frame keeps T above zero, and one more value stands in for a missing confidence.
    values = keypoints.Transpose(perm=[3, 0, 1, 2]).Pad([0] * 6 + [1, 0])
    values = values.Pad([0] * 4 + [1, 0, 0, 0], 1)
    trusted = (values * 0).ReduceSum([0]) + values.Gather([coords]) >= MIN_CONFIDENCE  # Not NaN.
    poses = trusted.Where(values.Slice([0], [coords]), 0)
    seen = _seen(poses, coords)
    offsets = _from_median(poses, seen, joints, coords)
    seen = _without_outliers(offsets, seen, joints)
    _, main = _prominence(offsets * seen, seen).Pad([0, people], -2).TopK([people], outputs=2)
    poses = (poses * seen).Pad([0] * 5 + [people, 0, 0]).Gather(main, axis=1)
    shown = poses.Abs().ReduceMax([0, 1]).ReduceMax([3]).Reshape([-1])
    first = (1 - shown.ReduceMax().Sign()).Pad(shown.Shape().Sub([1]).Pad([1, 0]))
    poses = poses.Gather((shown + first).NonZero().Squeeze([0]), axis=2)
    usable = _shows_body(poses.Gather([0], axis=1), joints)
    return poses.Transpose(perm=[1, 2, 3, 0]).Unsqueeze([0]), usable


def _seen(poses: Symbol, coords: int) -> Symbol:
    """1 for each joint that is neither zero nor one of ``outliers._sentinels``, [1, M, T, V]."""
    x, y, last = (poses.Gather([axis]) for axis in (0, 1, coords - 1))
    there = poses.Abs().ReduceMax([0]).Sign()
    whole = 1 - (poses - poses.Floor()).ReduceMax([0]).Sign()
    uneven = (x - y).Abs() + (last - x).Abs().Min(last.Abs())
    level = whole * ((uneven <= 0) & ((x < 0) | (x >= SMALL))).Cast(to=FLOAT)
    apart = (poses - np.reshape(SENTINELS, (-1, 1, 1, 1, 1))).Abs()
    unlisted = apart.ReduceMin([0], keepdims=0).Sign()
    pixels = (whole * (1 - level) * there).ReduceMax([3])
    negative = (poses < 0).Cast(to=FLOAT)
    lone = negative * (1 - (negative * unlisted).ReduceMax([3]))
    position = unlisted.Gather([0]) * (x.Abs() <= LARGE).Cast(to=FLOAT) * pixels
    return there * (1 - level * (1 - position)) * (1 - lone.ReduceMax([0]))


def _from_median(poses: Symbol, seen: Symbol, joints: int, coords: int) -> Symbol:
    """Each seen joint's offset from its pose's median, and zero for the others."""
    there, middle = seen > 0, (seen.ReduceSum([3]) / 2).Cast(to=TensorProto.INT64)
    lower, _ = there.Where(poses, np.inf).TopK([joints // 2 + 1], largest=0, outputs=2)
    return there.Where(poses - lower.GatherElements(middle.Expand([coords, 1, 1, 1]), axis=3), 0)


def _without_outliers(offsets: Symbol, seen: Symbol, joints: int) -> Symbol:
    """Take out of ``seen`` what ``outliers.drop_outliers`` calls an outlier."""
    most = int(min((1 - MIN_INLIER_FRACTION) * joints, joints - MIN_INLIERS))
    if most < 1:
        return seen
    count, distances = seen.ReduceSum([3]), offsets.Abs().ReduceMax([0])
    ranked, _ = distances.TopK([most + 1], outputs=2)
    outer, inner = ranked.Slice([0], [most], [3]), ranked.Slice([1], [most + 1], [3])
    needed = (count * MIN_INLIER_FRACTION).Max(MIN_INLIERS) + np.arange(1, most + 1)
    jumps = (count >= needed) & (inner > 0) & (outer > inner * GAP)
    return seen * (distances <= jumps.Where(inner, np.inf).ReduceMin([3])).Cast(to=FLOAT)


def _shows_body(poses: Symbol, joints: int) -> Symbol:
    """Whether ``people.shows_body`` holds in any frame of one person's poses [C, 1, T, V]."""
    seen = poses.Abs().ReduceMax([0]).Sign()
    there = seen > 0
    high, low = (
        there.Where(poses, -np.inf).ReduceMax([3]),
        there.Where(poses, np.inf).ReduceMin([3]),
    )
    apart = (high > low + high.Abs() * ROUNDING).Cast(to=FLOAT)
    return (apart * seen.ReduceSum([3])).ReduceMax(keepdims=0) >= min(MIN_JOINTS, joints)


def _prominence(offsets: Symbol, seen: Symbol) -> Symbol:
    """``people.prominence``, and -1 for a person who is never seen, [M].

    It takes offsets from the median, whose sums float32 holds even far from the origin.
    """
    body = (offsets - _mean(offsets, seen, 3)) * seen
    sizes = body.Abs() + (body - _mean(body, seen, 2)).Abs() * MOTION_WEIGHT * seen
    slots = seen.apply('Range', 0, seen.Shape(start=1, end=2).Squeeze().Cast(to=FLOAT), 1)
    total = sizes.ReduceSum([3]).ReduceSum([0, 2, 3], keepdims=0) * (1 - slots * TIE)
    return total + (seen.ReduceSum([0, 2, 3], keepdims=0).Sign() - 1)


def _mean(values: Symbol, seen: Symbol, axis: int) -> Symbol:
    return values.ReduceSum([axis]) / seen.ReduceSum([axis]).Max(1)
