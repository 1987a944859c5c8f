"""On CUDA, record a step's kernels once as a graph, and replay them without Python."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from climop.emulator import Conditions, Emulator, State
from climop.emulator.noise import Draw

Predict = Callable[[State, Conditions, Draw | None, float | Tensor], Tensor]

# Recording costs a few steps, and compiling about a minute. Shorter runs would not earn it back.
_STEPS_TO_RECORD, _STEPS_TO_COMPILE = 16, 20_000


def record(work: Callable[[], Tensor]) -> Callable[[], Tensor]:
    """Return a function that repeats the CUDA kernels of `work`, on the same memory."""
    side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        work()
    torch.cuda.current_stream().wait_stream(side)
    # Other threads may use CUDA meanwhile, as NCCL's does.
    with torch.cuda.graph(graph, capture_error_mode="thread_local"):
        result = work()

    def repeat() -> Tensor:
        graph.replay()
        return result

    return repeat


class Replay:
    """`Emulator.predict` on fixed buffers, into which each step's inputs and noise are copied."""

    def __init__(self, model: Emulator, compiled: bool) -> None:
        self.model, self.compiled = model, compiled
        self.repeat: Callable[[], Tensor] | None = None
        self.noise: list[Tensor] = []

    def __call__(
        self, state: State, conditions: Conditions, draw: Draw | None, gain: float | Tensor
    ) -> Tensor:
        given = [state.fields, state.air_mass, *vars(conditions).values()]
        if self.repeat is None:
            self.inputs = [tensor.clone() for tensor in given]
            self.gain = state.fields.new_full((), float(gain))
            self.repeat = record(self._work(state, draw))
        else:
            for buffer, tensor in zip(self.inputs, given, strict=True):
                buffer.copy_(tensor)
            for buffer in self.noise:
                assert draw is not None
                buffer.copy_(draw(tuple(buffer.shape[1:])))
            self.gain.fill_(gain)
        return self.repeat().clone()

    def _work(self, state: State, draw: Draw | None) -> Callable[[], Tensor]:
        """Take the step once, which fills its caches and shows what noise it draws."""
        fields, air_mass, *rest = self.inputs
        state, conditions = replace(state, fields=fields, air_mass=air_mass), Conditions(*rest)

        def noted(shape: tuple[int, ...]) -> Tensor:
            assert draw is not None
            self.noise.append(draw(shape))
            return self.noise[-1]

        def work() -> Tensor:
            noise = list(self.noise)
            drawn = (lambda _: noise.pop(0)) if noise else None
            return self.model.predict(state, conditions, drawn, self.gain)

        self.model.predict(state, conditions, noted if draw else None, self.gain)
        return torch.compile(work, dynamic=False) if self.compiled else work


def fastest_predictor(model: Emulator, steps: int) -> Predict:
    """Return `model.predict`, or what does the same in less time over this many steps."""
    # A network of the user's may do things that a graph cannot record.
    if model.device.type != "cuda" or steps < _STEPS_TO_RECORD or not model.spec.model.built_in:
        return model.predict
    return Replay(model, compiled=steps >= _STEPS_TO_COMPILE)
