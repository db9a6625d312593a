"""Assemble the ONNX file: the graph of one clip, in a loop over the clips.

Every shape in the networks is then fixed, which is faster, and no clip can affect another.
"""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx import GraphProto, NodeProto, TensorProto, helper, numpy_helper

from mmossar import __version__
from mmossar.deploy.clip_graph import OUTPUT_TYPES, node, scalars
from mmossar.deploy.exporter import IR_VERSION, OPSET
from mmossar.runtime import Model
from mmossar.runtime.graph import INPUT, METADATA, OUTPUTS, RATES
from mmossar.skeleton import Layout

WRITER = f'Exported by mmossar {__version__}.'


def build_graph(clip_graph: GraphProto, features: int, manifest: Mapping[str, Any]) -> bytes:
    """The ONNX file. It has the output ``known`` only if the manifest has a threshold."""
    nodes = [
        node('Scan', f'{INPUT} rates', ' '.join(OUTPUT_TYPES), body=clip_graph, num_scan_inputs=2)
    ]
    types, constants = dict(OUTPUT_TYPES), list[TensorProto]()
    if manifest['sided'] is not None:
        nodes, constants = _with_mirror(clip_graph, manifest)
    nodes = [*_rates(), *nodes]
    constants.append(numpy_helper.from_array(np.zeros(1, 'f'), RATES))
    if manifest['threshold'] is not None:
        types['known'] = TensorProto.BOOL
        constants += scalars(threshold=manifest['threshold'])
        nodes += [
            node('GreaterOrEqual', 'score threshold', 'familiar'),
            node('And', 'familiar usable', 'known'),
        ]
    port = helper.make_tensor_value_info
    outputs = [
        port(name, types[name], ['clips', features] if name == 'features' else ['clips'])
        for name in OUTPUTS
        if name in types
    ]
    # ONNX Runtime Web does not show a file's metadata, so the labels are an output too.
    labels = np.frombuffer(json.dumps(manifest['labels']).encode(), np.uint8)
    nodes.append(node('Constant', '', 'labels', value=numpy_helper.from_array(labels)))
    outputs.append(port('labels', TensorProto.UINT8, labels.shape))

    axes: list[Any] = ['clips', 'people', 'frames', len(manifest['layout']['joints']), 'values']
    inputs = [port(INPUT, TensorProto.FLOAT, axes)]
    if manifest['fps']:  # An input that has a value already is optional.
        inputs.append(port(RATES, TensorProto.FLOAT, ['rates']))
    model = helper.make_model(
        helper.make_graph(nodes, 'mmossar', inputs, outputs, constants),
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid('', OPSET)],
        producer_name='mmossar',
        producer_version=__version__,
        doc_string=WRITER,
    )
    helper.set_model_props(model, {METADATA: json.dumps(manifest)})
    return model.SerializeToString()


def _rates() -> list[NodeProto]:
    """From one frame rate, or one for each clip, to ``rates`` [N, 1]."""
    return [
        node('Shape', INPUT, 'rates.clips', end=1),
        node('Expand', f'{RATES} rates.clips', 'rates.each'),
        node('Flatten', 'rates.each', 'rates'),
    ]


def _with_mirror(
    clip_graph: GraphProto, manifest: Mapping[str, Any]
) -> tuple[list[NodeProto], list[TensorProto]]:
    """Run each clip's mirror image too. It counts where it scores higher, for no sided class."""
    order, signs = Layout.of(manifest['layout']).mirror
    allowed = ~np.isin(np.arange(len(manifest['labels'])), manifest['sided'])
    tables = dict(order=order, signs=signs, allowed=allowed.astype('f'), zero=[0], one=[1])
    doubled = ' '.join(f'both.{name}' for name in OUTPUT_TYPES)
    nodes = [
        node('Shape', INPUT, 'mirror.values', start=4),
        node('Slice', 'mirror.signs mirror.zero mirror.values', 'mirror.flip'),
        node('Gather', f'{INPUT} mirror.order', 'mirror.swapped', axis=3),
        node('Mul', 'mirror.swapped mirror.flip', 'mirror.keypoints'),
        node('Concat', f'{INPUT} mirror.keypoints', 'both.keypoints', axis=0),
        node('Concat', 'rates rates', 'both.rates', axis=0),
        node('Scan', 'both.keypoints both.rates', doubled, body=clip_graph, num_scan_inputs=2),
        *(node('Split', f'both.{n}', f'own.{n} mirror.{n}', num_outputs=2) for n in OUTPUT_TYPES),
        node('Gather', 'mirror.allowed mirror.class', 'mirror.weight'),
        node('Cast', 'mirror.weight', 'mirror.may', to=TensorProto.BOOL),
        node('Greater', 'mirror.score own.score', 'mirror.higher'),
        node('And', 'mirror.may mirror.higher', 'mirror.wins'),
        node('Unsqueeze', 'mirror.wins mirror.one', 'mirror.rows'),
        node('Where', 'mirror.wins mirror.class own.class', 'class'),
        node('Where', 'mirror.wins mirror.score own.score', 'score'),
        node('Where', 'mirror.rows mirror.features own.features', 'features'),
        node('Identity', 'own.usable', 'usable'),
    ]
    return nodes, [numpy_helper.from_array(np.array(v), f'mirror.{k}') for k, v in tables.items()]


def stored_clip_graph(model: Model) -> GraphProto | None:
    """The graph of one clip in a model's ONNX file, if this release wrote it."""
    if model.session.session.get_modelmeta().description != WRITER:
        return None
    nodes = onnx.load_from_string(model.graph).graph.node
    return helper.get_node_attr_value(next(n for n in nodes if n.op_type == 'Scan'), 'body')
