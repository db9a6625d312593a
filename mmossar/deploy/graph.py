"""Assemble the ONNX file: the graph of one clip, in a loop over the clips.

Every shape in the networks is then fixed, which is faster, and no clip can affect another.
"""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx import GraphProto, TensorProto, helper, numpy_helper

from mmossar import __version__
from mmossar.deploy.clip_graph import OUTPUT_TYPES, node, scalars
from mmossar.deploy.exporter import IR_VERSION, OPSET
from mmossar.runtime import Model
from mmossar.runtime.graph import INPUT, METADATA, OUTPUTS

WRITER = f'Exported by mmossar {__version__}.'


def build_graph(clip_graph: GraphProto, features: int, manifest: Mapping[str, Any]) -> bytes:
    """The ONNX file. It has the output ``known`` only if the manifest has a threshold."""
    nodes = [node('Scan', INPUT, ' '.join(OUTPUT_TYPES), body=clip_graph, num_scan_inputs=1)]
    types, constants = dict(OUTPUT_TYPES), []
    if manifest['threshold'] is not None:
        types['known'], constants = TensorProto.BOOL, scalars(threshold=manifest['threshold'])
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


def stored_clip_graph(model: Model) -> GraphProto | None:
    """The graph of one clip in a model's ONNX file, if this release wrote it."""
    if model.session.session.get_modelmeta().description != WRITER:
        return None
    return helper.get_node_attr_value(onnx.load_from_string(model.graph).graph.node[0], 'body')
