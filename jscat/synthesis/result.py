"""What the solvers return."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from jscat.synthesis.solver import Status


@dataclasses.dataclass(frozen=True)
class Result:
    """Fields made by a solver.

    Attributes:
        fields: (samples, *bank.shape) in the input's units, with an axis for channels if it had one.
        status: why each sample stopped; `status[i].advice` says what to try.
        history: (samples, steps), the lowest loss so far. A sample that stopped early repeats its last.
        steps: how many steps each sample took.
    """

    fields: np.ndarray
    status: tuple[Status, ...]
    history: np.ndarray
    steps: tuple[int, ...]

    def __repr__(self) -> str:
        lines = [f"{type(self).__name__}(fields {self.fields.dtype}{list(self.fields.shape)})"]
        for n, (status, losses, steps) in enumerate(zip(self.status, self.history, self.steps, strict=True)):
            lines.append(f"  sample {n}: loss {losses[0]:.3g} → {losses[-1]:.3g} in {steps} steps, {status}")
        return "\n".join(lines + [f"  {status}: {status.advice}" for status in dict.fromkeys(self.status)])


def stack_histories(histories: Sequence[np.ndarray]) -> tuple[np.ndarray, tuple[int, ...]]:
    steps = tuple(map(len, histories))
    return np.array([np.pad(h, (0, max(steps) - len(h)), mode="edge") for h in histories]), steps
