"""A trained network, run through ONNX Runtime."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import onnxruntime

from daq.errors import StoreError
from daq.store.records import Floats
from prognostics.transformer.lesson import Inputs


@dataclass(frozen=True)
class Graph:
    """`weights` is the torch module's state end to end, and `losses` the RMSE of each epoch."""

    onnx: bytes
    weights: Floats
    losses: dict[str, list[float]]

    def outputs(self, inputs: Callable[[slice], Inputs], count: int, at_once: int) -> Floats:
        """The answers for `count` examples, which are cut a few at a time to stay in the cache."""
        answers = np.empty(count)
        for first in range(0, count, at_once):
            some = slice(first, first + at_once)
            feed = {f"input_{number}": values for number, values in enumerate(inputs(some))}
            answers[some] = self._session.run(None, feed)[0]
        return answers

    @cached_property
    def _session(self) -> onnxruntime.InferenceSession:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        try:
            return onnxruntime.InferenceSession(self.onnx, options, ["CPUExecutionProvider"])
        except Exception as error:  # its error classes share no other base
            raise StoreError(
                f"The model's network cannot be loaded ({error}). Restore the file, or train again."
            ) from error

    def __getstate__(self) -> dict[str, object]:
        """A session cannot travel to a worker process."""
        return {name: value for name, value in vars(self).items() if name != "_session"}
