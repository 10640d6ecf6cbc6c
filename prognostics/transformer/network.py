"""Whole networks by name: an input module, a body, and the paper's output mapping."""

import math
from itertools import pairwise

from torch import Tensor, nn

from prognostics.transformer.amr import AmrBlock
from prognostics.transformer.attention import Encoder, ResidualAttentionEncoder
from prognostics.transformer.baselines import Cnn, MultiScaleCnn, Recurrent, Tcn

WIDTH = 32
PAPER_WIDTHS = (32, 64, 64)
LAYERS = 4
_AMR_BLOCKS = 3
_HIDDEN = 50
_DROPOUT = 0.05

# Layers, and the number of features that they give.
Body = tuple[list[nn.Module], int]


class LifeNetwork(nn.Module):
    """Remaining life from the life view, as a multiple of the typical label.

    Each block of history is projected to WIDTH channels and the summary is added to every one, so
    the body's cost does not grow with the number of sensors.
    """

    def __init__(self, name: str, length: int, channels: int, summary: int) -> None:
        super().__init__()
        self.embed_blocks = nn.Linear(channels, WIDTH)
        self.embed_summary = nn.Linear(summary, WIDTH, bias=False)
        self.body = _with_head(_body(name, length))

    def forward(self, blocks: Tensor, summary: Tensor) -> Tensor:
        steps = self.embed_blocks(blocks) + self.embed_summary(summary).unsqueeze(1)
        return nn.functional.softplus(self.body(steps).float() + 1, beta=4)


class PaperNetwork(nn.Module):
    """The share of life left, from a window of raw records (Eq. 4)."""

    def __init__(self, length: int, channels: int) -> None:
        super().__init__()
        blocks = [AmrBlock(*widths) for widths in pairwise((channels, *PAPER_WIDTHS))]
        tokens, width = _halved(length, len(blocks)), PAPER_WIDTHS[-1]
        encoder = ResidualAttentionEncoder(tokens, width, LAYERS)
        self.body = _with_head(_flattened([*blocks, encoder], tokens, width))

    def forward(self, window: Tensor) -> Tensor:
        share: Tensor = self.body(window)
        return share.float()


def _body(name: str, length: int) -> Body:
    match name:
        case "tcn":
            return [Tcn(length, WIDTH)], WIDTH
        case "gru":
            return [Recurrent(nn.GRU, WIDTH)], WIDTH
        case "cnn-gru" | "cnn-lstm":
            return [Cnn(WIDTH), Recurrent(nn.GRU if name == "cnn-gru" else nn.LSTM, WIDTH)], WIDTH
        case "mscnnformer":
            tokens = _halved(length, 1)
            return _flattened([MultiScaleCnn(WIDTH), Encoder(tokens, WIDTH, LAYERS)], tokens, WIDTH)
    blocks = 0 if name in ("ablation-b", "ablation-d") else _AMR_BLOCKS
    tokens = _halved(length, blocks)
    layers: list[nn.Module] = [AmrBlock(WIDTH, WIDTH) for _ in range(blocks)]
    if name != "ablation-a":
        kind = Encoder if name in ("ablation-b", "ablation-c") else ResidualAttentionEncoder
        depth = int(name.removeprefix("depth-")) if name.startswith("depth-") else LAYERS
        layers.append(kind(tokens, WIDTH, depth))
    return _flattened(layers, tokens, WIDTH)


def _halved(length: int, times: int) -> int:
    return math.ceil(length / (1 << times))


def _flattened(layers: list[nn.Module], tokens: int, width: int) -> Body:
    return [*layers, nn.LayerNorm(width), nn.Flatten()], tokens * width


def _with_head(body: Body) -> nn.Sequential:
    layers, features = body
    head = nn.Linear(features, _HIDDEN), nn.ReLU(), nn.Dropout(_DROPOUT), nn.Linear(_HIDDEN, 1)
    return nn.Sequential(*layers, *head, nn.Flatten(0))
