"""The Transformer encoder, with residual attention (Eq. 11–15) or with ordinary residuals.

Inside it the tokens of a whole batch are the rows of one matrix, which spares many reshapes.
"""

import torch
from torch import Tensor, nn

HEADS = 2
EPSILON = 1e-6
_SUBLAYERS_PER_BLOCK = 4
# Up to this many, plain multiplication is quicker than a batch of tiny matrix products.
_FEW_TOKENS = 2


def positions(length: int, width: int) -> Tensor:
    """Eq. 2."""
    angle = torch.arange(length)[:, None] / 10_000 ** (torch.arange(0, width, 2) / width)
    return torch.stack([angle.sin(), angle.cos()], 2).flatten(1)


class SelfAttention(nn.Module):
    def __init__(self, length: int, width: int) -> None:
        super().__init__()
        self.project = nn.Linear(width, 3 * width)
        self.merge = nn.Linear(width, width)
        self._length, self._size = length, width // HEADS

    def forward(self, tokens: Tensor) -> Tensor:
        length, size = self._length, self._size
        heads = self.project(tokens).view(-1, length, 3, HEADS, size)
        # On a CPU the fused attention kernel is several times slower for so few tokens.
        if length <= _FEW_TOKENS:
            query, key, value = heads.unbind(2)
            scores = (query.unsqueeze(2) * key.unsqueeze(1)).sum(4, True) * size**-0.5
            attended = (scores.softmax(2) * value.unsqueeze(1)).sum(2)
        else:
            query, key, value = heads.permute(2, 0, 3, 1, 4).reshape(3, -1, length, size).unbind()
            weights = (torch.bmm(query, key.transpose(1, 2)) * size**-0.5).softmax(2)
            attended = torch.bmm(weights, value).view(-1, HEADS, length, size).transpose(1, 2)
        merged: Tensor = self.merge(attended.reshape(-1, HEADS * size))
        return merged


class Encoder(nn.Module):
    """Pre-norm layers, each of self-attention and then a feed-forward sublayer."""

    def __init__(self, length: int, width: int, layers: int) -> None:
        super().__init__()
        self.positions = nn.Buffer(positions(length, width), persistent=False)
        self._shape = (-1, length, width)
        self.sublayers = nn.ModuleList()
        for _ in range(layers):
            feed = (nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width))
            self.sublayers.append(nn.Sequential(nn.LayerNorm(width), SelfAttention(length, width)))
            self.sublayers.append(nn.Sequential(nn.LayerNorm(width), *feed))

    def forward(self, steps: Tensor) -> Tensor:
        tokens = steps + self.positions.to(steps.dtype)
        return self._encoded(tokens.reshape(-1, self._shape[2])).view(self._shape)

    def _encoded(self, tokens: Tensor) -> Tensor:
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

    def _encoded(self, tokens: Tensor) -> Tensor:
        queries = self.queries * self.gains
        finished, partial = [_Source(tokens, queries)], None
        for number, sublayer in enumerate(self.sublayers):
            output = sublayer(tokens)
            partial = output if partial is None else partial + output
            if (number + 1) % _SUBLAYERS_PER_BLOCK:
                tokens = _mix([*finished, _Source(partial, queries[number : number + 1])])
            else:
                finished.append(_Source(partial, queries[number:]))
                tokens, partial = _mix(finished), None
        return tokens


class _Source:
    """A value, scored at once for all the queries that will read it, in their order."""

    def __init__(self, value: Tensor, queries: Tensor) -> None:
        self.value = value
        inverse_rms = ((value * value).mean(1) + EPSILON).rsqrt()
        self.scores = iter((nn.functional.linear(queries, value) * inverse_rms).unbind())


def _mix(sources: list[_Source]) -> Tensor:
    weights = torch.stack([next(source.scores) for source in sources]).softmax(0)
    terms = [
        s.value * weight for s, weight in zip(sources, weights.unsqueeze(2).unbind(), strict=True)
    ]
    return sum(terms[1:], terms[0])
