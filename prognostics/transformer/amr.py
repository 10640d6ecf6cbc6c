"""The attention-guided multi-scale residual (AMR) block, Eq. 5–10.

Tensors are batch × time × channel throughout. A CPU convolves that layout fastest, and a
pointwise convolution in it is one matrix product.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

_KERNELS = (1, 3, 5)
_TIME_KERNEL = 7
_REDUCTION = 4


def as_image(steps: Tensor) -> Tensor:
    """The same memory, as the channels-last picture of height one that oneDNN wants."""
    return steps.unsqueeze(1).permute(0, 3, 1, 2)


def as_steps(image: Tensor) -> Tensor:
    return image.permute(0, 2, 3, 1).squeeze(1)


def halved(steps: Tensor) -> Tensor:
    """Max pooling in ceiling mode, so that the newest step survives an odd length."""
    return as_steps(functional.max_pool2d(as_image(steps), (1, 2), ceil_mode=True))


class SeparableConvolution(nn.Module):
    """A filter along time for each channel, then a mix of the channels.

    It gives the steps of the whole batch as the rows of one matrix.
    """

    def __init__(self, inputs: int, outputs: int, kernel: int) -> None:
        super().__init__()
        # Each filter starts near a moving average, which keeps the level that shows wear.
        self.filters = nn.Parameter((1 + torch.randn(inputs, 1, 1, kernel) / 2) / kernel)
        self.mix = nn.Linear(inputs, outputs)
        self._kernel, self._inputs = kernel, inputs

    def forward(self, steps: Tensor) -> Tensor:
        weight, inputs = self.mix.weight, self._inputs
        if self._kernel == 1:
            weight = weight * self.filters.flatten()
        else:
            padding = (0, self._kernel // 2)
            image = functional.conv2d(as_image(steps), self.filters, None, 1, padding, 1, inputs)
            steps = image.permute(0, 2, 3, 1)
        return functional.linear(steps.reshape(-1, inputs), weight, self.mix.bias)


class Cbam(nn.Module):
    """Eq. 7–9: one mask over channels and one over time, both from the same input."""

    def __init__(self, width: int) -> None:
        super().__init__()
        hidden = width // _REDUCTION
        self.mlp = nn.Sequential(nn.Linear(width, hidden), nn.ReLU(), nn.Linear(hidden, width))
        self.along_time = nn.Conv2d(2, 1, (1, _TIME_KERNEL), padding=(0, _TIME_KERNEL // 2))

    def forward(self, steps: Tensor) -> Tensor:
        length, width = int(steps.shape[1]), int(steps.shape[2])
        # A mean's gradient divides the whole input. Dividing a sum touches only the result.
        mean, peak = steps.sum(1) / length, functional.max_pool2d(as_image(steps), (1, length))
        channel_mask = self.mlp(torch.stack([mean, peak.flatten(1)], 1)).sum(1, True).sigmoid()
        per_step = torch.stack([steps.sum(2) / width, steps.max(2).values], 2)
        time_mask = as_steps(self.along_time(as_image(per_step))).sigmoid()
        masked: Tensor = steps * channel_mask * time_mask
        return masked


class AmrBlock(nn.Module):
    """Its output has `width` channels and half the steps."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        branch = width // 2
        self.branches = nn.ModuleList(SeparableConvolution(inputs, branch, k) for k in _KERNELS)
        self.fusion = SeparableConvolution(len(_KERNELS) * branch, width, 3)
        self.norm = nn.BatchNorm1d(width)
        self.cbam = Cbam(width)
        self.residual = SeparableConvolution(inputs, width, 3)

    def forward(self, steps: Tensor) -> Tensor:
        length = int(steps.shape[1])

        def unflattened(rows: Tensor) -> Tensor:
            return rows.view(-1, length, int(rows.shape[1]))

        scales = torch.cat([branch(steps).relu_() for branch in self.branches], 1)
        fused = self.norm(self.fusion(unflattened(scales)).relu_())
        return halved(unflattened(self.residual(steps)) + self.cbam(unflattened(fused)))
