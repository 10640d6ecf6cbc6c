"""The networks that the paper compares itself with. Each maps steps to one feature vector."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from prognostics.transformer.amr import as_image, as_steps, halved

_SCALES = (3, 5, 7)


class Convolution(nn.Module):
    """An ordinary convolution along time with ReLU, which keeps the length."""

    def __init__(self, width: int, outputs: int, kernel: int, dilation: int = 1) -> None:
        super().__init__()
        self.filters = nn.Conv2d(width, outputs, (1, kernel), dilation=(1, dilation))
        self._reach = (kernel - 1) * dilation

    def forward(self, steps: Tensor) -> Tensor:
        padded = functional.pad(steps, (0, 0, self._reach, 0))
        return as_steps(self.filters(as_image(padded))).relu()


class Tcn(nn.Module):
    """Residual pairs of causal convolutions, dilated until the newest step sees the oldest."""

    def __init__(self, length: int, width: int) -> None:
        super().__init__()
        self.pairs = nn.ModuleList()
        dilation = 1
        while 4 * (dilation - 1) + 1 < length:
            pair = [Convolution(width, width, 3, dilation) for _ in range(2)]
            self.pairs.append(nn.Sequential(*pair))
            dilation *= 2

    def forward(self, steps: Tensor) -> Tensor:
        for pair in self.pairs:
            steps = (steps + pair(steps)).relu()
        return steps[:, -1]


class Recurrent(nn.Module):
    """Two recurrent layers, read at the newest step."""

    def __init__(self, kind: type[nn.GRU] | type[nn.LSTM], width: int) -> None:
        super().__init__()
        self.layers = kind(width, width, num_layers=2, batch_first=True)

    def forward(self, steps: Tensor) -> Tensor:
        outputs: Tensor = self.layers(steps)[0]
        return outputs[:, -1]


class Cnn(nn.Module):
    """Two convolutions and a max pool, the front of CNN-GRU and CNN-LSTM."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(Convolution(width, width, 3), Convolution(width, width, 3))

    def forward(self, steps: Tensor) -> Tensor:
        return halved(self.layers(steps))


class MultiScaleCnn(nn.Module):
    """MSCNNformer's front: three kernel sizes, simply concatenated and mixed, and a max pool."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.branches = nn.ModuleList(Convolution(width, width // 2, k) for k in _SCALES)
        self.mix = nn.Linear(len(_SCALES) * (width // 2), width)

    def forward(self, steps: Tensor) -> Tensor:
        return halved(self.mix(torch.cat([branch(steps) for branch in self.branches], 2)))
