"""Time climop's SFNO beside torch-harmonics' SFNO of the same shape, interleaved."""

import copy
import statistics
import time
from collections.abc import Callable
from typing import Annotated, NamedTuple

import torch
import typer
from torch_harmonics.examples.models import SphericalFourierNeuralOperator

from climop.models import SFNO, ModelConfig, choose_device, choose_dtype, freeze
from climop.sphere import Grid

CHANNELS = 16


class Shape(NamedTuple):
    nlat: int
    width: int
    depth: int = 4
    batch: int = 1
    training: bool = False

    def __str__(self) -> str:
        work = f"batch {self.batch}, forward and backward" if self.training else "one step"
        return f"{self.nlat}×{2 * self.nlat}, width {self.width}, {self.depth} blocks, {work}"


SHAPES = [Shape(32, 64), Shape(64, 128), Shape(64, 128, batch=4, training=True)]
LARGE = Shape(180, 384, depth=2)


def job(network: torch.nn.Module, x: torch.Tensor, dtype: torch.dtype, train: bool) -> Callable:
    def run() -> None:
        with torch.inference_mode(not train):
            y = network(x.to(dtype)).float()
            if train:
                network.zero_grad()
                y.square().mean().backward()
        if x.is_cuda:
            torch.cuda.synchronize()

    return run


def medians(jobs: dict[str, Callable], seconds: float) -> dict[str, float]:
    """Run the jobs in turn, and return each one's median milliseconds."""
    for run in [*jobs.values()] * 2:
        run()
    times: dict[str, list[float]] = {name: [] for name in jobs}
    stop, rounds = time.perf_counter() + seconds, 0
    while time.perf_counter() < stop or rounds < 5:
        rounds += 1
        for name, run in jobs.items():
            start = time.perf_counter()
            run()
            times[name].append(1e3 * (time.perf_counter() - start))
    return {name: statistics.median(values) for name, values in times.items()}


def main(
    seconds: Annotated[float, typer.Option(help="Time spent on each shape.")] = 5,
    large: Annotated[bool, typer.Option(help="Add a 180×360 network of width 384.")] = False,
    compiled: Annotated[bool, typer.Option(help="Also time the peer compiled.")] = False,
    device: str = "auto",
) -> None:
    """Print median milliseconds, and climop's speed over the peer's best."""
    place = choose_device(device)
    dtypes = dict.fromkeys([torch.float32, choose_dtype("auto", place)])
    print(f"torch {torch.__version__}, {place}, {torch.get_num_threads()} threads")
    for shape in SHAPES + [LARGE] * large:
        grid = Grid("gauss", shape.nlat, 2 * shape.nlat)
        x = torch.randn(shape.batch, CHANNELS, *grid.shape, device=place)
        peer = SphericalFourierNeuralOperator(
            grid.shape,
            grid="legendre-gauss",
            scale_factor=1,
            in_chans=CHANNELS,
            out_chans=CHANNELS,
            embed_dim=shape.width,
            num_layers=shape.depth,
        ).to(place)
        config = ModelConfig(width=shape.width, depth=shape.depth, knots=None, gradients=False)
        ours = SFNO(config, CHANNELS, CHANNELS, grid).to(place)
        jobs = {"torch-harmonics": job(peer, x, torch.float32, shape.training)}
        if compiled:
            jobs["torch-harmonics compiled"] = job(
                torch.compile(peer), x, torch.float32, shape.training
            )
        peers = list(jobs)
        for dtype in dtypes:
            network = ours if shape.training else freeze(copy.deepcopy(ours), dtype)
            name = f"climop {str(dtype).removeprefix('torch.')}"
            jobs[name] = job(network, x, dtype, shape.training)
        result = medians(jobs, seconds)
        best = min(result[name] for name in peers)
        print(shape)
        for name, ms in result.items():
            print(f"  {name:26}{ms:9.1f} ms" + ("" if name in peers else f"{best / ms:7.2f}x"))


if __name__ == "__main__":
    typer.run(main)
