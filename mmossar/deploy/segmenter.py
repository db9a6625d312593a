"""The segmenter's ONNX graph, written by hand, and its place in a model's graph."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from mmossar.deploy.clip_graph import node
from mmossar.deploy.exporter import IR_VERSION, OPSET
from mmossar.engine.checkpoint import Checkpoint
from mmossar.models.backbones.causal import TAPS
from mmossar.runtime import Model
from mmossar.runtime.graph import METADATA
from mmossar.runtime.manifest import checked
from mmossar.runtime.segmenter import GRAPH
from mmossar.skeleton import Layout
from mmossar.skeleton.body import body_weights, is_body

BELIEVED = 0.35  # the least belief in one known class, for a model that has seen no background
SMOOTHING = 3  # steps

# From poses [N, M, T, V, C] to features [N, F, T]: each joint's offset from the body's centre and
# each bone's direction, their velocities, and where the other person is. All are in mean bone
# lengths, and a body in 3-D is seen from its own heading. Time is last, where it is fast.
DESCRIBE = """
    upright = MatMul (poses, basis)
    x = Transpose <perm = [0, 1, 4, 3, 2]> (upright)
    magnitudes = Abs (x)
    largest = ReduceMax (magnitudes, coordinates)
    seen = Sign (largest)
    parent_seen = Gather <axis = 3> (seen, parents)
    whole = Mul (seen, parent_seen)
    parent = Gather <axis = 3> (x, parents)
    spans = Sub (x, parent)
    bones = Mul (spans, whole)
    squares = Mul (bones, bones)
    squared = ReduceSum (squares, coordinates)
    lengths = Sqrt (squared)
    total = ReduceSum (lengths, joints)
    expected = MatMul (usual, whole)
    some = Max (expected, tiny)
    ratio = Div (total, some)
    size = Max (ratio, tiny)
    unit = Add (size, size)

    count = ReduceSum (seen, joints)
    divisor = Max (count, tiny)
    sum = ReduceSum (x, joints)
    centre = Div (sum, divisor)
    centred = Sub (x, centre)
    scale = Div (seen, unit)
    offsets = Mul (centred, scale)
    slack = Mul (size, tenth)
    padded = Add (lengths, slack)
    directions = Div (bones, padded)

    both = Concat <axis = 3> (x, directions)
    shown = Concat <axis = 3> (seen, whole)
    scales = Concat <axis = 3> (scale, whole)
    longer = Pad (both, shift)
    before = Slice (longer, zero, last, time)
    shown_longer = Pad (shown, shift)
    shown_before = Slice (shown_longer, zero, last, time)
    steps = Sub (both, before)
    known = Mul (scales, shown_before)
    gains = Mul (known, gain)
    speeds = Mul (steps, gains)

    partner = Gather <axis = 1> (centre, others)
    present = ReduceMax (scale, joints)
    partner_scale = Gather <axis = 1> (present, others)
    partner_seen = Sign (partner_scale)
    together = Mul (present, partner_seen)
    apart = Sub (partner, centre)
    away = Mul (apart, together)
    distance = Mul (away, tenth)

    vectors = Concat <axis = 3> (offsets, directions, speeds, distance)
"""
FACING = """
    across = MatMul (trunk, offsets)
    level = Mul (across, horizontal)
    width = ReduceL2 (level, coordinates)
    wide = Max (width, tiny)
    heading = Div (level, wide)
    cosine = Gather <axis = 2> (heading, cosines)
    kept = Add (cosine, vertical)
    sine = Gather <axis = 2> (heading, sines)
    mixed = Mul (sine, signs)
    swapped = Gather <axis = 2> (vectors, swap)
    straight = Mul (vectors, kept)
    crossed = Mul (swapped, mixed)
    turned = Add (straight, crossed)
"""
BOUND = """
    bounded = Tanh (turned)
    rows = Where (unbounded, bounded, turned)
    features = Reshape (rows, flat)
"""
# From the members' logits [N, members × classes, T]. The classes are those of ``Excerpts``.
DECIDE = """
    grouped = Reshape (logits, by_member)
    each = Softmax <axis = 2> (grouped)
    mean = ReduceMean <keepdims = 0> (each, one)
    delayed = Pad <mode = "edge"> (mean, warm_up)
    smooth = Conv <group = %d> (delayed, box)
    classes = Transpose <perm = [0, 2, 1]> (smooth)
    beliefs = Slice (classes, one, extras, last)
    background = Gather <axis = 2> (classes, first)
    active = Less (background, half)
    best = ReduceMax <keepdims = 0> (beliefs, last)
    believed = GreaterOrEqual (best, enough)
    fidgeting = Gather <axis = 2> (classes, final)
    aimless = Add (background, fidgeting)
    acting = Less (aimless, half)
    sure = And (acting, believed)
    likeliest = ArgMax <axis = 2, keepdims = 0> (beliefs)
    length = Gather (class_lengths, likeliest)
"""


class SegmenterGraph:
    """Writes the graphs for the poses of one layout.

    Args:
        usual: Each bone's usual length over their mean, [V].
    """

    def __init__(self, layout: Layout, people: int, usual: np.ndarray) -> None:
        joints, coords = len(layout.joints), len(layout.basis)
        self._poses = f'float[N, {people}, T, {joints}, {coords}] poses'
        self._values: dict[str, Any] = dict(
            dict(coordinates=[2], joints=[3], time=[4], zero=[0], last=[-1], tiny=1e-9, tenth=0.1),
            basis=layout.basis.T,
            parents=layout.tree,
            usual=usual[None],
            shift=[0, 0, 0, 0, 1] + [0] * 5,
            gain=4.0,
            unbounded=np.arange(4 * joints + 1)[:, None] >= 2 * joints,
            others=np.arange(people)[::-1],
            flat=[0, people * coords * (4 * joints + 1), -1],
        )
        self._text = DESCRIBE + 'turned = Identity (vectors)' + BOUND
        if coords == 3 and is_body(layout):
            body, column = body_weights(layout), np.eye(3)[..., None, None]
            self._text = DESCRIBE + FACING + BOUND
            self._values |= dict(
                dict(cosines=[0, 1, 0], sines=[2, 1, 2], swap=[2, 1, 0], vertical=column[1]),
                trunk=(body[[2, 8]] - body[[1, 7]]).sum(0)[None],
                horizontal=1 - column[1],
                signs=column[0] - column[2],
            )

    def describer(self) -> bytes:
        """The graph as far as the features, which training takes from it."""
        return self._graph('float[N, F, T] features', self._text, self._values)

    def segmenter(
        self, members: Sequence[Checkpoint], lengths: Sequence[float], saw_background: bool
    ) -> bytes:
        """The whole graph. The members are the groups of each convolution.

        Args:
            lengths: Each class's typical steps.
            saw_background: Whether it can tell an action from other motion. If not, it is sure
                only of what looks like a known class.
        """
        states = [{k: v.cpu().numpy() for k, v in each.state_dict.items()} for each in members]
        groups, classes = len(members), len(lengths) + 3

        def stacked(name: str) -> np.ndarray:
            return np.concatenate([state[name] for state in states])

        values = dict(
            dict(self._values, one=[1], first=0, half=0.5, class_lengths=np.array(lengths, float)),
            extras=[-2],
            final=-1,
            enough=0.0 if saw_background else BELIEVED,
            by_member=[0, groups, classes, -1],
            warm_up=[0, 0, SMOOTHING - 1, 0, 0, 0],
            box=np.full((classes, 1, SMOOTHING), 1 / SMOOTHING),
        )

        def convolve(name: str, x: str, weight: np.ndarray, bias: np.ndarray, gap: int = 1) -> str:
            values.update({f'{name}_weight': weight, f'{name}_bias': bias})
            pad, parts = gap * (weight.shape[2] - 1), 1 if x == 'features' else groups
            settings = f'group = {parts}, dilations = [{gap}], pads = [{pad}, 0]'
            return f'{name} = Conv <{settings}> ({x}, {name}_weight, {name}_bias)\n'

        def linear(name: str, x: str, part: str) -> str:
            return convolve(name, x, stacked(f'{part}.weight')[..., None], stacked(f'{part}.bias'))

        text = linear('embedded', 'features', 'backbones.0.first') + 'h0 = Relu (embedded)\n'
        gaps = members[0].model['backbone']['dilations']
        for n, gap in enumerate(gaps):
            norm = f'backbones.0.norms.{n}'
            gain = stacked(f'{norm}.weight') / np.sqrt(stacked(f'{norm}.running_var') + 1e-5)
            bias = stacked(f'{norm}.bias') - gain * stacked(f'{norm}.running_mean')
            weight = gain[:, None] * stacked(f'backbones.0.layers.{n}.weight')
            weight = weight.reshape(len(gain), TAPS, -1).swapaxes(1, 2)
            text += convolve(f'c{n}', f'h{n}', weight, bias, gap)
            text += f'r{n} = Relu (c{n})\nh{n + 1} = Add (h{n}, r{n})\n'
        text += linear('logits', f'h{len(gaps)}', 'heads.0.fc') + DECIDE % classes
        outputs = 'bool[N, T] active, bool[N, T] sure, float[N, T] length, float[N, T, K] beliefs'
        return self._graph(outputs, self._text + text, values)

    def _graph(self, outputs: str, text: str, values: Mapping[str, Any]) -> bytes:
        model = onnx.parser.parse_model(
            f'<ir_version: {IR_VERSION}, opset_import: ["" : {OPSET}]>'
            f'{GRAPH} ({self._poses}) => ({outputs}) {{ {text} }}'
        )
        for name, value in values.items():
            array = np.array(value)
            kind = dict(i=np.int64, f=np.float32, b=np.bool_)[array.dtype.kind]
            model.graph.initializer.append(numpy_helper.from_array(array.astype(kind), name))
        return model.SerializeToString()


def context(member: Checkpoint) -> int:
    """How many earlier steps the graph's answer depends on."""
    return (TAPS - 1) * sum(member.model['backbone']['dilations']) + SMOOTHING


def with_segmenter(model: Model, graph: bytes, settings: Mapping[str, Any]) -> Model:
    """The model with a segmenter, whose file its own graph gives as an output, as the manifest."""
    manifest = checked(dict(model.manifest, segmenter=settings))
    outer, text = onnx.load_from_string(model.graph), json.dumps(manifest)
    for name, data in (GRAPH, graph), ('manifest', text.encode()):
        value = numpy_helper.from_array(np.frombuffer(data, np.uint8))
        outer.graph.node.append(node('Constant', '', name, value=value))
        outer.graph.output.append(
            helper.make_tensor_value_info(name, TensorProto.UINT8, value.dims)
        )
    helper.set_model_props(outer, {METADATA: text})
    return Model(manifest, outer.SerializeToString(), model.weights, model.threads, model.templates)
