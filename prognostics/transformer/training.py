"""The one training loop, for every network and for both kinds of input."""

import io
import math
import time
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from daq.store.records import Floats
from prognostics.models.archive import read_state, write_state
from prognostics.models.interface import Job
from prognostics.models.state import from_state, to_state
from prognostics.transformer.lesson import Batch, Inputs, Lesson, Schedule
from prognostics.transformer.runtime import Graph
from prognostics.transformer.weights import fill, parts_of, to_vector

CHECKPOINT_S = 5.0
# Dropout is seeded afresh this often, so a fit that resumes there repeats the unbroken one.
_ROUND_STEPS = 10
# Below this many input values in a batch, converting to bfloat16 costs more than it saves.
_BFLOAT16_VALUES = 1 << 18


@dataclass
class _Record:
    """How far a fit has come. `best` holds the weights of `best_epoch`, and `least` its loss."""

    step: int = 0
    squared_error: float = 0.0
    training: list[float] = field(default_factory=list)
    validation: list[float] = field(default_factory=list)
    best: Floats | None = None
    best_epoch: int = 0
    least: float = math.inf


class Learner:
    """A network with its optimiser, on CUDA where there is one."""

    def __init__(self, network: nn.Module, schedule: Schedule) -> None:
        self._device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self.network = network.to(self._device)
        self._parameters = list(network.parameters())
        self._schedule = schedule
        # The optimiser works on one long copy, since a hundred small updates cost far more.
        self._joined = nn.utils.parameters_to_vector(self._parameters).detach()
        self._parts = parts_of(self._joined, self._parameters)
        self._optimiser = torch.optim.Adam(
            [self._joined],
            weight_decay=schedule.weight_decay,
            decoupled_weight_decay=schedule.decoupled,
            fused=True,
        )
        self._has_bfloat16 = self._device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()

    def learn(self, batch: Batch, step: int) -> float:
        """One step of descent. Gives the batch's mean squared error."""
        output, target = self._output(batch), self._tensor(batch.target)
        gradients = torch.autograd.grad(self._loss(output, target, batch), self._parameters)
        self._joined.grad = torch.cat([gradient.reshape(-1) for gradient in gradients])
        if self._schedule.max_gradient:
            nn.utils.clip_grad_norm_(self._joined, self._schedule.max_gradient)
        self._optimiser.param_groups[0]["lr"] = self._schedule.rate_at(step)
        self._optimiser.step()
        with torch.no_grad():
            torch._foreach_copy_(self._parameters, self._parts)
            return (output - target).square().mean().item()

    @torch.no_grad()
    def judge(self, batches: Iterable[Batch]) -> tuple[float, float] | None:
        """The loss and the mean squared error, or None without batches."""
        self.network.eval()
        results = []
        for batch in batches:
            output, target = self._output(batch), self._tensor(batch.target)
            loss, squared = self._loss(output, target, batch), (output - target).square().mean()
            results.append((loss.item(), squared.item()))
        self.network.train()
        return tuple(np.mean(results, axis=0).tolist()) if results else None

    def weights(self) -> list[Tensor]:
        return list(self.network.state_dict().values())

    def memory(self) -> list[Tensor]:
        """The weights and the optimiser's moments. The latter exist after the first step."""
        return [*self.weights(), self._joined, *self._optimiser.state[self._joined].values()]

    def _output(self, batch: Batch) -> Tensor:
        brief = self._has_bfloat16 and batch.inputs[0].size >= _BFLOAT16_VALUES
        with torch.autocast("cpu", torch.bfloat16, enabled=brief):
            output: Tensor = self.network(*map(self._tensor, batch.inputs))
        return output

    def _loss(self, output: Tensor, target: Tensor, batch: Batch) -> Tensor:
        if batch.log_offset is None:
            return (output - target).square().mean()
        error = torch.log((output + batch.log_offset) / (target + batch.log_offset))
        return (error.square() * torch.where(error > 0, self._tensor(batch.caution), 1)).mean()

    def _tensor(self, values: Floats | float) -> Tensor:
        return torch.as_tensor(values, dtype=torch.float32, device=self._device)


def train(build: Callable[[], nn.Module], lesson: Lesson, job: Job) -> Graph:
    """Fit the network that `build` makes, carrying on from the job's checkpoint if it has one."""
    torch.set_num_threads(job.threads)
    torch.backends.cudnn.deterministic = True
    _seed(job.seed, 0)
    learner, schedule = Learner(build(), lesson.schedule), lesson.schedule
    record = _resumed(learner, lesson, job.checkpoint)
    saved_s = time.monotonic()
    while record.step < schedule.steps and not _out_of_patience(record, schedule):
        if record.step % _ROUND_STEPS == 0:
            if job.checkpoint and record.step and time.monotonic() - saved_s >= CHECKPOINT_S:
                state = {"record": to_state(record), "memory": to_vector(learner.memory())}
                write_state(job.checkpoint, state)
                saved_s = time.monotonic()
            job.progress(record.step / schedule.steps)
            _seed(job.seed, record.step)
        record.squared_error += learner.learn(lesson.batch(record.step), record.step)
        record.step += 1
        if record.step % schedule.steps_per_epoch == 0:
            _end_epoch(learner, lesson, record)
    if record.best is not None:
        fill(learner.weights(), record.best)
    return Graph(
        export(learner.network, lesson.batch(0).inputs),
        to_vector(learner.weights()),
        {"training": record.training, "validation": record.validation},
    )


def export(network: nn.Module, example: Inputs) -> bytes:
    """The network as an ONNX graph that takes any batch size."""
    names, file = [f"input_{number}" for number in range(len(example))], io.BytesIO()
    with warnings.catch_warnings():
        # The tracing exporter is deprecated, but the newer one takes 9 s a network against 0.4 s.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            network.cpu().eval(),
            tuple(torch.tensor(values[:1]) for values in example),
            file,  # type: ignore[arg-type]
            input_names=names,
            output_names=["output"],
            dynamic_axes={name: {0: "batch"} for name in (*names, "output")},
            opset_version=18,
            dynamo=False,
        )
    return file.getvalue()


def _seed(seed: int, step: int) -> None:
    torch.manual_seed(int(np.random.SeedSequence([seed, step]).generate_state(1)[0]))


def _resumed(learner: Learner, lesson: Lesson, checkpoint: Path | None) -> _Record:
    if checkpoint is None or not checkpoint.exists():
        return _Record()
    state = read_state(checkpoint)
    learner.learn(lesson.batch(0), 0)  # makes the tensors that the checkpoint fills
    fill(learner.memory(), state["memory"])
    return from_state(_Record, state["record"])


def _end_epoch(learner: Learner, lesson: Lesson, record: _Record) -> None:
    mean_square = record.squared_error / lesson.schedule.steps_per_epoch
    record.training.append(lesson.scale * math.sqrt(mean_square))
    record.squared_error = 0.0
    if (judged := learner.judge(lesson.held_out())) is None:
        return
    loss, mean_square = judged
    record.validation.append(lesson.scale * math.sqrt(mean_square))
    if lesson.schedule.patience and loss < record.least:
        record.best, record.least = to_vector(learner.weights()), loss
        record.best_epoch = len(record.validation)


def _out_of_patience(record: _Record, schedule: Schedule) -> bool:
    waited = len(record.validation) - record.best_epoch
    return schedule.patience is not None and waited >= schedule.patience
