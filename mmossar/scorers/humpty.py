"""Humpty (Du et al., WACV 2023): a graph autoencoder's reconstruction error as the score."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from mmossar.registry import SCORERS
from mmossar.scorers.base import CLIPS_AT_ONCE, Scorer
from mmossar.structures import Outputs
from mmossar.utils.checks import check_positive_int

BATCH = 64


def adjacency(nodes: Tensor) -> Tensor:
    """The adjacency of nodes [..., n, F]: self-loops, temporal and two nearest neighbours."""
    unit = F.normalize(nodes, dim=-1)
    time = torch.arange(nodes.shape[-2], device=nodes.device)
    lag = (time[:, None] - time).abs()
    cosines = (unit @ unit.transpose(-1, -2)).masked_fill(lag == 0, 2)
    # Ties all count, so that rounding does not choose among the segments of a still clip.
    similar = cosines >= cosines.topk(min(3, len(time))).values[..., -1:] - 1e-6
    return (similar | similar.transpose(-1, -2) | (lag <= 1)).to(nodes.dtype)


def _dense(nodes: Tensor, weight: Tensor) -> Tensor:
    """Multiply nodes [S, N, n, F] by each stream's own weights [S, F, H]."""
    return torch.einsum('snif,sfh->snih', nodes, weight)


@SCORERS.register_module()
class Humpty(Scorer):
    """Minus the reconstruction error of a clip's graph of segments, averaged over streams.

    Each stream has its own autoencoder: two graph convolutions encode, a two-layer perceptron
    decodes the nodes, and the codes' inner products decode the edges. The error is the nodes'
    mean squared error plus 0.1 of the edges' cross-entropy. Adam fits it for ``epochs`` passes
    over the training clips, or ``steps`` batches of 64 if that is less.
    """

    requires = ('spans',)
    centre: Tensor  # [S, 1, 1, 2D]
    spread: Tensor  # [S, 1, 1, 1]
    encode_in: Tensor  # [S, 2D, D]
    encode_out: Tensor  # [S, D, D/4]
    decode_in: Tensor  # [S, D/4, D]
    decode_out: Tensor  # [S, D, 2D]
    bias_in: Tensor  # [S, 1, 1, D]
    bias_out: Tensor  # [S, 1, 1, 2D]

    def __init__(self, epochs: int = 100, steps: int = 2000, seed: int = 0) -> None:
        super().__init__()
        self.epochs = check_positive_int("Humpty's epochs", epochs)
        self.steps = check_positive_int("Humpty's steps", steps)
        self.seed = seed

    @torch.inference_mode(False)
    @torch.enable_grad()
    def fit(self, train: Outputs, labels: Tensor) -> None:
        segments = train.extras['spans'].detach().transpose(0, 1)
        variance, centre = torch.var_mean(segments, (1, 2), correction=0, keepdim=True)
        self.register_buffer('centre', centre)
        self.register_buffer('spread', variance.mean(-1, keepdim=True).sqrt().clamp_min(1e-6))
        edges = torch.cat([adjacency(part) for part in segments.split(CLIPS_AT_ONCE, 1)], 1)

        generator = torch.Generator().manual_seed(self.seed)
        weights = self.initialise(generator)
        optimiser = torch.optim.Adam([w.requires_grad_() for w in weights], lr=1e-3, fused=True)
        for _ in range(min(self.steps, math.ceil(self.epochs * len(labels) / BATCH))):
            clips = torch.randperm(len(labels), generator=generator)[:BATCH].to(segments.device)
            self.error(segments[:, clips], edges[:, clips]).mean(1).sum().backward()
            optimiser.step()
            optimiser.zero_grad()
        for weight in weights:
            weight.requires_grad_(False)

    def initialise(self, generator: torch.Generator) -> list[Tensor]:
        """Register and return fresh weights. They are buffers, as the data decides their shapes."""
        streams, wide = len(self.centre), self.centre.shape[-1]
        hidden, code = wide // 2, max(wide // 8, 1)
        layers = dict(
            encode_in=(wide, hidden),
            encode_out=(hidden, code),
            decode_in=(code, hidden),
            decode_out=(hidden, wide),
        )
        weights = {
            name: (2 * torch.rand(streams, *shape, generator=generator) - 1) / shape[0] ** 0.5
            for name, shape in layers.items()
        }
        weights['bias_in'] = torch.zeros(streams, 1, 1, hidden)
        weights['bias_out'] = torch.zeros(streams, 1, 1, wide)
        for name, weight in weights.items():
            self.register_buffer(name, weight.to(self.centre))
        return [self.get_buffer(name) for name in weights]

    def error(self, segments: Tensor, edges: Tensor) -> Tensor:
        """The reconstruction error [S, N] of segments [S, N, n, 2D] and edges [S, N, n, n]."""
        nodes = (segments - self.centre) / self.spread
        scale = edges.sum(-1, keepdim=True).rsqrt()
        mix = scale * edges * scale.transpose(-1, -2)
        codes = mix @ _dense((mix @ _dense(nodes, self.encode_in)).relu(), self.encode_out)
        hidden = (_dense(codes, self.decode_in) + self.bias_in).relu()
        decoded = _dense(hidden, self.decode_out) + self.bias_out
        affinity = codes @ codes.transpose(-1, -2) / codes.shape[-1] ** 0.5
        cross_entropy = F.softplus(affinity) - edges * affinity
        return (decoded - nodes).square().mean((2, 3)) + 0.1 * cross_entropy.mean((2, 3))

    def familiarity(self, outputs: Outputs) -> Tensor:
        segments = outputs.extras['spans'].transpose(0, 1)
        return -self.error(segments, adjacency(segments)).mean(0)
