"""The speed of whole runs and of training, beside that of the bare network and of the GCM."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import torch
import typer
from torch.utils._python_dispatch import TorchDispatchMode

import climop
from climop.devices import choose_device, choose_dtype
from climop.emulator import Emulator, Spec
from climop.emulator.statistics import climatology
from climop.emulator.step import input_names
from climop.sphere import Grid
from climop.training import record

app = typer.Typer(help=__doc__)


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        work()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - began)
    return float(np.median(times))


def program(*arguments: object) -> Callable[[], object]:
    return lambda: subprocess.run(
        [sys.executable, *map(str, arguments)], capture_output=True, check=True
    )


def still_model(grid: str, width: int, depth: int, fields: int) -> tuple[Emulator, object]:
    """Return a network with a matrix for every degree, whose answer is 0, and a state for it."""
    mesh, numbers = Grid.parse(grid), dict.fromkeys(("mean", "deviation", "anomaly", "change"), 1)
    numbers |= {"role": "prognostic", "extremes": (-9, 9), "shifts": (0, 0)}
    described = {"latitude": mesh.latitude, "longitude": mesh.longitude, "step_seconds": 21600}
    described |= {"fields": [{"name": f"field_{index}", **numbers} for index in range(fields)]}
    model = Emulator(
        Spec.check(described | {"model": {"width": width, "depth": depth, "knots": None}})
    )
    for weight in model.network.decoder.parameters():
        weight.data.zero_()
    return model, climatology(model, np.array(["2001-01-01"], "datetime64[s]"))


@app.command()
def years(
    grid: str = "", width: int = 384, depth: int = 8, fields: int = 44, days: int = 365
) -> None:
    """A rollout with its default output, against the bare network. Without a grid: starter."""
    model, state = still_model(grid, width, depth, fields) if grid else (climop.load_model(), None)
    frozen = model.frozen()
    shape = 1, len(input_names(model.spec)), *model.spec.domain.shape
    x = torch.randn(shape, device=frozen.device, dtype=frozen.precision)
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():

        def run(length: float) -> Callable[[], object]:
            return lambda: climop.rollout(
                model, state, days=length, out=Path(folder) / "run", overwrite=True
            )

        bare, start_up = seconds(lambda: frozen.network(x), 9), seconds(run(0.25), 3)
        step = (seconds(run(days + 0.25)) - start_up) / (4 * days)
        bare = (bare + seconds(lambda: frozen.network(x), 9)) / 2
    print(f"network {1e3 * bare:.1f} ms, step {1e3 * step:.1f} ms: {bare / step:.0%} of its speed")
    print(f"{86400 / 1461 / step:,.0f} years a day, on {frozen.device} in {frozen.precision}")


@app.command()
def store(data: str, steps: int = 100, end: str | None = None) -> None:
    """The default recipe's updates, from memory and from the store."""
    minutes = []
    for record.MEMORY_BYTES in (2**40, 0):
        with tempfile.TemporaryDirectory() as folder:
            settings = {"tuning.share": 0, "data.end": end, "data.validation": 0}
            model = climop.train(data, folder, settings=settings, steps=steps, tracking="off")
            minutes.append(model.spec.provenance["minutes"])
    print(f"{minutes} minutes: from the store, {minutes[0] / minutes[1]:.0%} of the speed")


@app.command()
def start_up() -> None:
    """`climop --help`, against importing torch."""
    ours, theirs = (
        seconds(program("-m", "climop", "--help"), 3),
        seconds(program("-c", "import torch"), 3),
    )
    print(f"--help {ours:.2f} s, import torch {theirs:.2f} s")


@app.command()
def gcm(days: int = 30) -> None:
    """The whole default command for a year, against jcm's year, scaled up from some days."""
    from climop.simulate.gcm.speedy import Speedy

    with tempfile.TemporaryDirectory() as folder:
        ours = seconds(
            program("-m", "climop", "rollout", "--days", 365, "--out", Path(folder) / "run")
        )
    times = np.datetime64("2001-01-01", "s") + np.timedelta64(6, "h") * np.arange(4 * days)
    for minutes in (30, 60):
        model, calm = Speedy(60 * minutes), np.zeros((len(times), 48, 96))
        state, _ = model.run(model.initial_state(0), times[:2], calm[:2])
        year = seconds(lambda m=model, s=state, c=calm: m.run(s, times, c)) * 365 / days
        print(f"climop {ours:.1f} s, jcm at {minutes} minutes {year:.0f} s: {year / ours:.1f}x")


class ImitatedProducts(TorchDispatchMode):
    """Multiply bf16 matrices as hardware does, summing in float32, on a CPU that is slow at it."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        name = function.overloadpacket.__name__
        if (
            name.rstrip("_") not in ("mm", "bmm", "addmm", "baddbmm")
            or args[0].dtype != torch.bfloat16
        ):
            return function(*args, **kwargs or {})
        result = getattr(torch, name.rstrip("_"))(*(a.float() for a in args), **kwargs or {})
        return args[0].copy_(result) if name.endswith("_") else result.bfloat16()


@app.command()
def precision(data: str, folder: Path, starts: int = 12, years: int = 10) -> None:
    """starter in bf16 against float32: its 3-day RMSE, and its climate against a GCM record's."""
    fields, truth = climop.load_model().spec.names("prognostic"), climop.open_dataset(data)
    options = {
        "days": 3,
        "every": "3d",
        "starts": starts,
        "regions": ["global"],
        "variables": fields,
    }
    native = choose_dtype("auto", choose_device()) == torch.bfloat16
    errors, climates = [], []
    for name in ("float32", "bf16"):
        with nullcontext() if native or name == "float32" else ImitatedProducts():
            scores = climop.evaluate(
                "starter", truth, truth["time"].values[1], precision=name, **options
            )
            errors.append(scores["rmse"][0].values)
            if not (out := folder / f"{name}.zarr").exists():
                climop.rollout(days=365.25 * years + 60, every="1d", precision=name, out=out)
        run = climop.open_dataset(out).isel(time=slice(60, 60 + int(365.25 * years)))
        climates.append(
            climop.climate(run, ["z500", "t850", "u250", "u50", "q850"], reference=truth)
        )
        print(name, run.attrs["health"], "bias", climates[-1]["bias_over_noise"].values.round(2))
    print(
        "RMSE over float32's: least, median, most", np.quantile(errors[1] / errors[0], [0, 0.5, 1])
    )
    power = (climates[1]["anomaly_power"] / climates[0]["anomaly_power"]).median("field")
    print("power over float32's, by degree:", power.values.round(2))


if __name__ == "__main__":
    app()
