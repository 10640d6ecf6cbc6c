"""A network with its optimiser and its loss, on CUDA where there is one."""

from collections.abc import Iterable
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from prognostics.transformer.lesson import Batch, Schedule
from prognostics.transformer.replay import Function, replayed
from prognostics.transformer.weights import parts_of

# Below this many input values in a batch, converting to bfloat16 costs more than it saves.
_BFLOAT16_VALUES = 1 << 18


class Learner:
    def __init__(self, network: nn.Module, schedule: Schedule) -> None:
        self._device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self.network = network.to(self._device)
        self._parameters: list[Tensor] = list(network.parameters())
        self._schedule = schedule
        # The optimiser works on one long copy, since a hundred small updates cost far more.
        self._joined = nn.utils.parameters_to_vector(self._parameters).detach()
        self._parts = parts_of(self._joined, self._parameters)
        self._steps = torch.zeros((), device=self._device)
        self._moments = torch.zeros_like(self._joined), torch.zeros_like(self._joined)
        self._has_bfloat16 = self._device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
        self._gradient_by_size: dict[int, Function] = {}

    def learn(self, batch: Batch, step: int) -> float:
        """One step of descent. Gives the batch's mean squared error."""
        tensors, size = self._tensors(batch), len(batch.target)
        if size not in self._gradient_by_size:
            gradient = partial(self._gradient, batch.log_offset)
            on_gpu = self._device.type == "cuda"
            self._gradient_by_size[size] = replayed(gradient, tensors) if on_gpu else gradient
        slope, mean_square = self._gradient_by_size[size](*tensors)
        self._descend(slope, self._schedule.rate_at(step))
        return mean_square.item()

    @torch.no_grad()
    def judge(self, batches: Iterable[Batch]) -> list[float]:
        """The loss and the mean squared error, or nothing without batches."""
        self.network.eval()
        errors = [torch.stack(self._errors(b.log_offset, *self._tensors(b))) for b in batches]
        self.network.train()
        return torch.stack(errors).mean(0).tolist() if errors else []

    def weights(self) -> list[Tensor]:
        return list(self.network.state_dict().values())

    def memory(self) -> list[Tensor]:
        """The weights and the optimiser's state."""
        return [*self.weights(), self._joined, self._steps, *self._moments]

    @torch.no_grad()
    def _descend(self, gradient: Tensor, rate: float) -> None:
        # Adam as a function: the class imports torch's compiler, which takes as long as torch.
        adam(
            params=[self._joined],
            grads=[gradient],
            exp_avgs=[self._moments[0]],
            exp_avg_sqs=[self._moments[1]],
            max_exp_avg_sqs=[],
            state_steps=[self._steps],
            lr=rate,
            beta1=0.9,
            beta2=0.999,
            eps=1e-8,
            weight_decay=self._schedule.weight_decay,
            decoupled_weight_decay=self._schedule.decoupled,
            amsgrad=False,
            maximize=False,
            fused=True,
        )
        torch._foreach_copy_(self._parameters, self._parts)

    def _gradient(self, log_offset: float | None, *tensors: Tensor) -> tuple[Tensor, Tensor]:
        loss, mean_square = self._errors(log_offset, *tensors)
        parts = torch.autograd.grad(loss, self._parameters)
        gradient = torch.cat([part.reshape(-1) for part in parts])
        if self._schedule.max_gradient:
            gradient *= (self._schedule.max_gradient / gradient.norm()).clamp(max=1)
        return gradient, mean_square.detach()

    def _errors(
        self, log_offset: float | None, target: Tensor, caution: Tensor, *inputs: Tensor
    ) -> tuple[Tensor, Tensor]:
        brief = self._has_bfloat16 and inputs[0].numel() >= _BFLOAT16_VALUES
        with torch.autocast("cpu", torch.bfloat16, enabled=brief):
            output = self.network(*inputs)
        mean_square = (output - target).square().mean()
        if log_offset is None:
            return mean_square, mean_square
        error = torch.log((output + log_offset) / (target + log_offset))
        return (error.square() * torch.where(error > 0, caution, 1)).mean(), mean_square

    def _tensors(self, batch: Batch) -> list[Tensor]:
        arrays = batch.target, batch.caution, *batch.inputs
        return [torch.from_numpy(np.asarray(each, np.float32)).to(self._device) for each in arrays]
