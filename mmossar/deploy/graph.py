"""Trace the work on one clip, and wrap it in a loop over the clips.

Every shape in the networks is then fixed, which is faster, and no clip can affect another.
"""

import copy
import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch
from onnx import TensorProto, helper
from torch import Tensor, nn

from mmossar import __version__
from mmossar.deploy.cleaning import clean
from mmossar.deploy.exporter import trace
from mmossar.deploy.folding import Frozen
from mmossar.engine.ensemble import Ensemble, unlabelled
from mmossar.models.backbones.base import Backbone
from mmossar.runtime.graph import INPUT, METADATA, OUTPUTS

NO_POSE = -1e6  # the score of a clip that shows no body
BOOL, FLOAT, INT64 = TensorProto.BOOL, TensorProto.FLOAT, TensorProto.INT64
LOOPED = {'class': INT64, 'score': FLOAT, 'usable': BOOL, 'features': FLOAT}


class OneClip(nn.Module):
    """Raw keypoints [M, T, V, C] in; the class, the score, ``usable`` and the features out."""

    def __init__(self, ensemble: Ensemble, example: Tensor) -> None:
        super().__init__()
        self.ensemble = copy.deepcopy(ensemble)
        self.sizes = ensemble.people, *example.shape[2:]
        self.shape = self.transformed(example)[0].poses.shape
        for member in self.ensemble.members:
            backbones = member.network.backbones
            for place, backbone in enumerate(backbones):
                if isinstance(backbone, Backbone):
                    backbones[place] = Frozen(backbone, self.shape)

    def transformed(self, keypoints: Tensor) -> Any:
        poses, usable = clean(keypoints, *self.sizes)
        lengths = torch.ones_like(poses[:, 0, :, 0, 0], dtype=torch.long).sum(1)
        return self.ensemble.transform(unlabelled(poses, lengths)), usable

    def forward(self, keypoints: Tensor) -> tuple[Tensor, ...]:
        batch, usable = self.transformed(keypoints)
        classes, scores, features = self.ensemble(
            replace(batch, poses=batch.poses.reshape(self.shape))
        )
        scores = torch.where(usable, scores, NO_POSE)
        return classes[0], scores[0], usable[0], features[0]


def build_graph(ensemble: Ensemble, manifest: Mapping[str, Any]) -> bytes:
    """The ONNX file. It has the output ``known`` only if the manifest has a threshold."""
    joints = len(manifest['layout']['joints'])
    shape = ensemble.people, 9, joints, manifest['coords']
    example = torch.rand(shape, generator=torch.Generator())
    module = OneClip(ensemble, example)
    axes = {0: 'people', 1: 'frames', 3: 'values'}
    model = trace(module, example, axes, [f'clip_{name}' for name in LOOPED])

    nodes = [helper.make_node('Scan', [INPUT], list(LOOPED), body=model.graph, num_scan_inputs=1)]
    outputs = {
        name: helper.make_tensor_value_info(name, kind, ['clips', *tensor.shape])
        for (name, kind), tensor in zip(LOOPED.items(), module(example))
    }
    constants = []
    if manifest['threshold'] is not None:
        constants = [helper.make_tensor('threshold', FLOAT, [], [manifest['threshold']])]
        nodes += [
            helper.make_node('GreaterOrEqual', ['score', 'threshold'], ['familiar']),
            helper.make_node('And', ['familiar', 'usable'], ['known']),
        ]
        outputs['known'] = helper.make_tensor_value_info('known', BOOL, ['clips'])
    keypoints = helper.make_tensor_value_info(
        INPUT, FLOAT, ['clips', 'people', 'frames', joints, 'values']
    )
    ordered = [outputs[name] for name in OUTPUTS if name in outputs]
    model.graph.CopyFrom(helper.make_graph(nodes, 'mmossar', [keypoints], ordered, constants))
    model.producer_name, model.producer_version = 'mmossar', __version__
    helper.set_model_props(model, {METADATA: json.dumps(manifest)})
    return model.SerializeToString()
