"""MMAction2's skeleton backbones, by their scoped names, where it is installed."""

import importlib
from collections.abc import Mapping
from contextlib import suppress
from importlib.util import find_spec
from typing import Any

import torch
from mmengine import DefaultScope
from mmengine.registry import WEIGHT_INITIALIZERS
from torch import Tensor, nn

from mmossar.registry import BACKBONES
from mmossar.skeleton import Layout
from mmossar.utils.checks import check_choice
from mmossar.utils.errors import InputError

# Their other settings name layers or initialisers, which mmengine would import and build.
SETTINGS = (
    *('in_channels', 'base_channels', 'ch_ratio', 'data_bn_type', 'num_person', 'num_stages'),
    *('inflate_stages', 'down_stages', 'gcn_type', 'gcn_adaptive', 'gcn_attention'),
    *('gcn_coff_embedding', 'gcn_conv_pos', 'gcn_with_res', 'tcn_type', 'tcn_dilation'),
    *('tcn_dropout', 'tcn_mid_channels', 'tcn_ms_cfg'),
)
MODES = 'spatial', 'stgcn_spatial', 'binary_adj'  # It calls the graph's method of that name.


def _backbones() -> Any:
    try:
        # The wheel of 1.2.0 lacks a localizer, which fails once the backbones are imported.
        with suppress(ImportError):
            importlib.import_module('mmaction.models')
        return importlib.import_module('mmaction.models.backbones')
    except (AssertionError, ImportError) as error:  # It asserts mmcv's version.
        raise InputError(
            f'MMAction2 cannot be imported: {error}. docs/backbones.md says how to install it.'
        ) from None


class Scoped(nn.Module):
    """MMAction2's backbone of the same name. Its graph, channels and people follow the data."""

    def __init__(
        self,
        layout: Layout,
        channels: int,
        people: int,
        graph_cfg: Mapping[str, Any] | None = None,
        **settings: Any,
    ) -> None:
        super().__init__()
        name = type(self).__name__
        if unknown := settings.keys() - SETTINGS:
            raise InputError(
                f'mmaction.{name} takes no `{min(unknown)}` here. Its settings are: graph_cfg, '
                f'{", ".join(SETTINGS)}.'
            )
        bones = [(joint, parent) for joint, parent in enumerate(layout.parents) if joint != parent]
        ours = dict(num_node=len(layout.joints), inward=bones, center=layout.centre)
        kind, clip = (
            getattr(_backbones(), name),
            torch.zeros(1, people, 16, len(bones) + 1, channels),
        )
        try:
            graph = {'layout': ours, 'mode': MODES[0], **(graph_cfg or {})}
            check_choice('backbone.graph_cfg.mode', graph['mode'], MODES)
            with DefaultScope.overwrite_default_scope('mmengine'), torch.no_grad():
                self.network = kind(
                    graph, **dict(in_channels=channels, num_person=people) | settings
                )
                self.out_channels = self.network.eval()(clip).shape[2]
        except InputError:
            raise
        except Exception as error:  # It checks its settings by assertions, or not at all.
            raise InputError(
                f'mmaction.{name} fails on clips of the shape {list(clip.shape)} ({error!r}). '
                'Check its settings; with none, `in_channels`, `num_person` and the layout of '
                '`graph_cfg` follow the data.'
            ) from None
        self.train()

    def init_weights(self) -> None:
        # Its own scope would find this initialiser, but only by importing the whole package.
        branch = importlib.import_module('mmaction.engine').ConvBranchInit
        WEIGHT_INITIALIZERS.register_module('ConvBranch', force=True, module=branch)
        # It would list every tensor in the current log, which may be an earlier run's.
        self.network._dump_init_info = lambda: None
        with DefaultScope.overwrite_default_scope('mmengine'):
            self.network.init_weights()

    def forward(self, clips: Tensor, present: Tensor | None = None) -> Tensor:
        """Turn clips [N, M, T, V, C] into the people's mean feature map, [N, D, T', V]."""
        return self.network(clips).mean(1)


class STGCN(Scoped):
    """MMAction2's ST-GCN (Yan et al., 2018), which its settings can make ST-GCN++."""


class AAGCN(Scoped):
    """MMAction2's AAGCN (Shi et al., 2020), or 2s-AGCN with ``gcn_attention=False``."""


def register() -> None:
    for kind in STGCN, AAGCN:
        BACKBONES.register_module(f'mmaction.{kind.__name__}', force=True, module=kind)


if find_spec('mmaction'):
    register()
