"""The one training loop, for every network and for both kinds of input."""

import io
import math
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch import nn

from daq.store.records import Floats
from prognostics.models.archive import read_state, write_state
from prognostics.models.interface import Job
from prognostics.models.state import from_state, to_state
from prognostics.transformer.learner import Learner
from prognostics.transformer.lesson import Inputs, Lesson, Schedule
from prognostics.transformer.runtime import Graph
from prognostics.transformer.weights import fill, to_vector

CHECKPOINT_S = 5.0
# Dropout is seeded afresh this often, so a fit that resumes there repeats the unbroken one.
_ROUND_STEPS = 10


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


def train(build: Callable[[], nn.Module], lesson: Lesson, job: Job) -> Graph:
    """Fit the network that `build` makes, carrying on from the job's checkpoint if it has one."""
    torch.set_num_threads(job.threads)
    torch.backends.cudnn.deterministic = True
    _seed(job.seed, 0)
    learner, schedule = Learner(build(), lesson.schedule), lesson.schedule
    record = _resumed(learner, job.checkpoint)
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


def _resumed(learner: Learner, checkpoint: Path | None) -> _Record:
    if checkpoint is None or not checkpoint.exists():
        return _Record()
    state = read_state(checkpoint)
    fill(learner.memory(), state["memory"])
    return from_state(_Record, state["record"])


def _end_epoch(learner: Learner, lesson: Lesson, record: _Record) -> None:
    mean_square = record.squared_error / lesson.schedule.steps_per_epoch
    record.training.append(lesson.scale * math.sqrt(mean_square))
    record.squared_error = 0.0
    if not (judged := learner.judge(lesson.held_out())):
        return
    loss, mean_square = judged
    record.validation.append(lesson.scale * math.sqrt(mean_square))
    # An untrained network can beat a trained one on a few units by luck.
    settled = record.step >= lesson.schedule.steps / 4
    if lesson.schedule.patience and settled and loss < record.least:
        record.best, record.least = to_vector(learner.weights()), loss
        record.best_epoch = len(record.validation)


def _out_of_patience(record: _Record, schedule: Schedule) -> bool:
    waited = len(record.validation) - record.best_epoch
    return record.best is not None and waited == schedule.patience
