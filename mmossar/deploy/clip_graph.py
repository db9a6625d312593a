"""The graph of one clip: cleaning, the transforms, each member, and the join of their votes.

``torch.export`` is slow, so one member's graph serves them all, and is kept for the next model.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from onnx import GraphProto, NodeProto, TensorProto, compose, helper
from onnxscript import ir
from torch import Tensor, nn

from mmossar.deploy.cleaning import cleaning_graph
from mmossar.deploy.exporter import capture, stripped, weights
from mmossar.deploy.folding import DOMAIN, folded
from mmossar.engine.ensemble import Ensemble, Member, unlabelled
from mmossar.skeleton import Layout
from mmossar.structures import Batch

NO_POSE = -1e6  # the score of a clip that shows no body
OUTPUT_TYPES = {
    'class': TensorProto.INT64,
    'score': TensorProto.FLOAT,
    'usable': TensorProto.BOOL,
    'features': TensorProto.FLOAT,
}
TRANSFORMED = 'poses', 'lengths', 'present', 'speeds'
VOTE = 'support', 'score', 'features'
CONTEXT = 'layout', 'channels', 'people', 'frames'  # what a part is built from, beside its config

CAPTURED: dict[str, GraphProto] = {}  # graphs without weights, by their settings


class Preprocessing(nn.Module):
    """Transform the clean poses of one clip."""

    def __init__(self, transforms: nn.Module) -> None:
        super().__init__()
        self.transforms = transforms

    def forward(self, poses: Tensor) -> tuple[Tensor, ...]:
        batch = self.transforms(unlabelled(poses, torch.full((1,), poses.shape[2])))
        speeds = torch.zeros(1) if batch.speeds is None else batch.speeds
        return batch.poses, batch.lengths, batch.present, speeds


class Voter(nn.Module):
    """One of ``members``, from a transformed clip such as ``example`` to its vote."""

    def __init__(self, member: Member, members: int, example: Batch) -> None:
        super().__init__()
        self.member, self.members = folded(member, example), members

    def forward(
        self, poses: Tensor, lengths: Tensor, present: Tensor, speeds: Tensor, rates: Tensor
    ) -> tuple[Tensor, ...]:
        batch = replace(unlabelled(poses, lengths), present=present, speeds=speeds, rates=rates)
        outputs = self.member(batch)
        return self.member.vote(outputs, self.members)


class ClipGraph(nn.Module):
    """An ensemble's parts, under the names that their weights have in the graph."""

    @torch.no_grad()
    def __init__(self, ensemble: Ensemble) -> None:
        super().__init__()
        model = ensemble.settings['model']
        # What a transform was `fitted` to is among its weights, so it needs no graph of its own.
        self.steps = [dict(step, fitted=None) for step in model['transforms'].values() if step]
        self.settings = dict(model, seed=None, transforms=None, scorer=ensemble.settings['scorer'])
        people, coords = ensemble.people, model['channels']
        joints = len(Layout.of(model['layout']).joints)
        transforms = ensemble.members[0].network.data_preprocessor.transforms
        self.preprocessing = Preprocessing(transforms)
        self.cleaning = cleaning_graph(people, joints, coords)
        self.clean = torch.ones(1, people, 89, joints, coords)
        self.transformed = dict(zip(TRANSFORMED, self.preprocessing(self.clean)))
        self.transformed['rates'] = torch.ones(1)
        count = len(ensemble.members)
        example = unlabelled(
            torch.ones_like(self.transformed['poses']), self.transformed['lengths']
        )
        self.voters = nn.ModuleList(Voter(each, count, example) for each in ensemble.members)
        self.features = count * self.voters[0](**self.transformed)[-1].numel()

    def assemble(self) -> GraphProto:
        """Return the graph, without its weights."""
        first = self._part(
            'preprocessing',
            [self.steps, *(self.settings[name] for name in CONTEXT)],
            dict(clean=self.clean),
            TRANSFORMED,
            dynamic=dict(clean=(2,)),
        )
        nodes = [node('Identity', 'cleaning.poses', 'preprocessing.clean')]
        nodes += [*self.cleaning.node, *first.node]
        tensors = [*self.cleaning.initializer, *first.initializer]
        tensors += scalars(no_pose=NO_POSE, members=len(self.voters))
        voters = [f'voters.{index}' for index in range(len(self.voters))]
        for name in voters:
            voter = self._voter(name)
            nodes += [node('Identity', f'preprocessing.{n}', f'{name}.{n}') for n in TRANSFORMED]
            nodes += [node('Identity', 'clip.rate', f'{name}.rates'), *voter.node]
            tensors += voter.initializer
        ports = [
            helper.make_tensor_value_info(f'clip.{name}', kind, None)
            for name, kind in OUTPUT_TYPES.items()
        ]
        distinct = list({each.name: each for each in tensors}.values())
        inputs = [
            self.cleaning.input[0],
            helper.make_tensor_value_info('clip.rate', TensorProto.FLOAT, [1]),
        ]
        graph = helper.make_graph(nodes + _join(voters), 'clip', inputs, ports, distinct)
        ordered = ir.serde.deserialize_graph(graph)
        ordered.sort()
        return stripped(ir.to_proto(ordered))

    def _voter(self, name: str) -> GraphProto:
        voter = self._part(name, [self.settings, len(self.voters)], self.transformed, VOTE)
        for scan in (each for each in voter.node if each.domain == DOMAIN):
            backbone = f'{name}.member.network.backbones.{scan.attribute.pop().i}'
            frozen: Any = self.get_submodule(backbone)
            row = dict(row=torch.ones(frozen.row_shape))
            settings = [self.settings[name] for name in ('backbone', *CONTEXT)]
            body = self._part(f'{backbone}.blocks', settings, row, ['map'])
            scan.CopyFrom(node('Scan', scan.input[0], scan.output[0], body=body, num_scan_inputs=1))
        return voter

    def _part(
        self,
        name: str,
        settings: Any,
        inputs: dict[str, Tensor],
        outputs: Sequence[str],
        **options: Any,
    ) -> GraphProto:
        """The graph of a submodule that ``settings`` define, with its name before every name."""
        module = self.get_submodule(name)
        own = weights(module)
        shapes = [tensor.shape for tensor in (*inputs.values(), *own.values())]
        key = repr([settings, shapes])
        if key not in CAPTURED:
            CAPTURED[key] = capture(module, inputs, outputs, **options)
        # With constants in common, ONNX Runtime does once what no member's weights affect.
        common = re.sub(r'\d+', 'all', name)
        renamed = {
            each.name: f'{name if each.name in own else common}.{each.name}'
            for each in CAPTURED[key].initializer
        }
        return compose.add_prefix_graph(
            CAPTURED[key], f'{name}.', rename_initializers=False, name_map=renamed
        )


def _join(voters: Sequence[str]) -> list[NodeProto]:
    """``Ensemble.decide``, on the votes of these voters."""
    support, scores, features = (' '.join(f'{each}.{name}' for each in voters) for name in VOTE)
    return [
        node('Sum', support, 'support'),
        node('ArgMax', 'support', 'class.row', axis=1),
        node('Sum', scores, 'total'),
        node('Div', 'total members', 'mean'),
        node('Where', 'cleaning.usable mean no_pose', 'score.row'),
        node('Concat', features, 'features.row', axis=1),
        node('Squeeze', 'class.row', 'clip.class'),
        node('Squeeze', 'score.row', 'clip.score'),
        node('Squeeze', 'features.row', 'clip.features'),
        node('Identity', 'cleaning.usable', 'clip.usable'),
    ]


def node(operator: str, inputs: str, outputs: str, **attributes: Any) -> NodeProto:
    """An ONNX node, whose inputs and outputs are names with spaces between."""
    return helper.make_node(operator, inputs.split(), outputs.split(), **attributes)


def scalars(**values: float) -> list[TensorProto]:
    return [helper.make_tensor(name, TensorProto.FLOAT, [], [x]) for name, x in values.items()]
