"""The Transformer encoder, with residual attention (Eq. 11–15) or with ordinary residuals."""

import torch
from torch import Tensor, nn

HEADS = 2
EPSILON = 1e-6
_SUBLAYERS_PER_BLOCK = 4


def positions(length: int, width: int) -> Tensor:
    """Eq. 2."""
    angle = torch.arange(length)[:, None] / 10_000 ** (torch.arange(0, width, 2) / width)
    return torch.stack([angle.sin(), angle.cos()], 2).flatten(1)


class SelfAttention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.project = nn.Linear(width, 3 * width)
        self.merge = nn.Linear(width, width)
        self._size = width // HEADS

    def forward(self, tokens: Tensor) -> Tensor:
        shape = (-1, int(tokens.shape[1]), 3, HEADS, self._size)
        query, key, value = self.project(tokens).view(shape).permute(2, 0, 3, 1, 4).unbind()
        attended = nn.functional.scaled_dot_product_attention(query, key, value)
        merged: Tensor = self.merge(attended.transpose(1, 2).flatten(2))
        return merged


class Encoder(nn.Module):
    """Pre-norm layers, each of self-attention and then a feed-forward sublayer."""

    def __init__(self, length: int, width: int, layers: int) -> None:
        super().__init__()
        self.positions = nn.Buffer(positions(length, width), persistent=False)
        self.sublayers = nn.ModuleList()
        for _ in range(layers):
            feed = (nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width))
            self.sublayers.append(nn.Sequential(nn.LayerNorm(width), SelfAttention(width)))
            self.sublayers.append(nn.Sequential(nn.LayerNorm(width), *feed))

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = tokens + self.positions
        for sublayer in self.sublayers:
            tokens = tokens + sublayer(tokens)
        return tokens


class ResidualAttentionEncoder(Encoder):
    """Each sublayer reads a learnt mix of the embedding, the finished blocks and its own block.

    Two layers make a block. Row i of `queries` and `gains` (the γ of its RMSNorm) belongs to
    sublayer i + 1, since the first has only the embedding to read. The last row mixes the output.
    """

    def __init__(self, length: int, width: int, layers: int) -> None:
        super().__init__(length, width, layers)
        self.queries = nn.Parameter(torch.zeros(2 * layers, width))
        self.gains = nn.Parameter(torch.ones(2 * layers, width))

    def forward(self, tokens: Tensor) -> Tensor:
        queries = (self.queries * self.gains).unbind()
        mixed = tokens + self.positions
        finished = [_Source(mixed)]
        partial = None
        for number, sublayer in enumerate(self.sublayers):
            output = sublayer(mixed)
            partial = _Source(output if partial is None else partial.value + output)
            mixed = _mix([*finished, partial], queries[number])
            if (number + 1) % _SUBLAYERS_PER_BLOCK == 0:
                finished.append(partial)
                partial = None
        return mixed


class _Source:
    """A value with its inverse RMS, worked out once for all the queries that will read it."""

    def __init__(self, value: Tensor) -> None:
        self.value = value
        self.inverse_rms = ((value * value).mean(2) + EPSILON).rsqrt()


def _mix(sources: list[_Source], query: Tensor) -> Tensor:
    scores = torch.stack([source.value @ query * source.inverse_rms for source in sources])
    weights = scores.softmax(0).unsqueeze(3).unbind()
    mixed = sources[0].value * weights[0]
    for source, weight in zip(sources[1:], weights[1:], strict=True):
        mixed = torch.addcmul(mixed, source.value, weight)
    return mixed
