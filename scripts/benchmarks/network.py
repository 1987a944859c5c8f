"""Time climop's networks beside the peers' on the same shapes, interleaved, and print a table.

Each contender has its own process, so that its memory and its allocator are its own. fme and
neuraloperator are installed on first use, each into an environment of its own.
"""

import json
import os
import site
import subprocess
import sys
import time
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
import torch
import typer

from climop.devices import choose_device, choose_dtype

WORKER = Path(__file__).with_name("network_worker.py")
PEERS = {"sfno": ("torch-harmonics", "fme"), "fno": ("neuraloperator",)}


class Case(NamedTuple):
    arch: str
    grid: tuple[int, int]
    width: int
    batch: int
    training: bool
    depth: int = 4

    def __str__(self) -> str:
        work = "training" if self.training else "inference"
        size = "{}×{}".format(*self.grid)
        return f"{self.arch.upper()} {size}, {self.depth}×{self.width}, batch {self.batch}, {work}"

    @property
    def products(self) -> float:
        """The floating-point operations of the MLPs and filters, which every contender must do."""
        points, degrees = self.grid[0] * self.grid[1], min(self.grid[0], self.grid[1] // 2)
        waves, ratio = (degrees**2 / 2, 2) if self.arch == "sfno" else (23 * 12, 1)
        block = (4 * ratio * points + 8 * waves) * self.width**2
        return block * self.depth * self.batch * (3 if self.training else 1)


CASES = [
    Case("sfno", (32, 64), 64, 1, False),
    Case("sfno", (32, 64), 32, 16, False),
    Case("sfno", (64, 128), 128, 1, False),
    Case("sfno", (73, 144), 64, 4, False),
    Case("sfno", (121, 240), 32, 1, False),
    Case("sfno", (180, 360), 384, 1, False, 2),
    Case("sfno", (32, 64), 64, 16, True),
    Case("sfno", (64, 128), 128, 4, True),
    Case("sfno", (73, 144), 32, 2, True),
    Case("sfno", (121, 240), 128, 1, True, 2),
    Case("fno", (64, 64), 32, 1, False),
    Case("fno", (85, 85), 64, 16, False),
    Case("fno", (64, 64), 32, 16, True),
    Case("fno", (128, 128), 64, 2, True),
]


def python_for(library: str, folder: Path) -> str:
    """Return an interpreter that has the library. It shares this one's torch."""
    if library not in ("fme", "neuraloperator"):
        return sys.executable
    python, stamp = folder / library / "bin" / "python", folder / library / ".installed"
    if not stamp.exists():
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", stamp.parent], check=True)
        packages = next(stamp.parent.glob("lib/*/site-packages"))
        (packages / "shared.pth").write_text("\n".join(site.getsitepackages()))
        if subprocess.run([python, "-m", "pip", "install", "--quiet", library]).returncode == 0:
            stamp.touch()
    return str(python)


class Contender:
    """A worker with one library and setting."""

    def __init__(
        self, library: str, precision: str, compiled: bool, python: str, environment: dict
    ) -> None:
        self.library, self.setting = library, {"precision": precision, "compiled": compiled}
        self.name = ", ".join(
            [library, *["bf16"] * (precision == "bf16"), *["compiled"] * compiled]
        )
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        self.process = subprocess.Popen(
            [python, WORKER, library], text=True, env=environment, **pipes
        )
        self.seconds: list[float] = []
        self.memory, self.error = np.nan, ""

    def ask(self, request: dict) -> None:
        if self.error:
            return
        print(json.dumps(request), file=self.process.stdin, flush=True)
        answer = json.loads(self.process.stdout.readline() or '{"error": "killed, as for memory"}')
        self.error, self.memory = answer.get("error", ""), answer.get("memory", np.nan)
        self.seconds.append(answer.get("seconds", np.nan))
        # Its idle threads spin for a moment, which would slow the next contender.
        time.sleep(0.02)

    def median(self) -> float:
        return float(np.median(self.seconds))

    def __str__(self) -> str:
        low, high = np.quantile(self.seconds, [0.25, 0.75])
        return f"{1e3 * self.median():.4g} ± {500 * (high - low):.2g}"


def ceiling(device: torch.device, dtype: torch.dtype) -> float:
    """Return the operations a second of a large matrix product, by the faster of two routes."""
    size, times = 8192 if device.type == "cuda" else 1024, []
    x = torch.randn(size, size, device=device, dtype=dtype)
    image = x.view(1, size, 1, size).permute(0, 3, 1, 2)
    for work in [lambda: x @ x, lambda: torch.conv2d(image, x[..., None, None])] * 50:
        began = time.perf_counter()
        work()[0, 0].sum().item()
        times.append(time.perf_counter() - began)
    return 2 * size**3 / min(times)


def race(case: Case, contenders: list[Contender], device: str, seconds: float) -> None:
    for contender in contenders:
        contender.ask({"case": case._asdict() | {"device": device}, **contender.setting})
        contender.ask({})
        contender.seconds.clear()
    stop, rounds = time.perf_counter() + seconds, 0
    while time.perf_counter() < stop or rounds < 3:
        rounds += 1
        for contender in contenders:
            contender.ask({})
    for contender in contenders:
        contender.process.communicate()


def main(
    seconds: Annotated[float, typer.Option(help="Time spent on each shape, after warming up.")] = 5,
    only: Annotated[str, typer.Option(help="Run the shapes whose label has this text.")] = "",
    compiled: Annotated[
        bool, typer.Option(help="Also try the peers compiled, which is slow.")
    ] = True,
    without: Annotated[
        list[str] | None, typer.Option(help="Leave out a peer, or 'fme, compiled'.")
    ] = None,
    same_allocator: Annotated[
        bool, typer.Option(help="Give the peers climop's heap limits.")
    ] = False,
    peers: Annotated[Path, typer.Option(help="Where the peers' environments are kept.")] = Path(
        sys.prefix
    )
    / "peers",
    device: str = "auto",
) -> None:
    """Print milliseconds as the median ± half the interquartile range, and peak megabytes."""
    place, environment = choose_device(device), dict(os.environ)
    if same_allocator:
        environment |= {"MALLOC_MMAP_THRESHOLD_": str(2**28), "MALLOC_TRIM_THRESHOLD_": str(2**30)}
    dtypes = {"float32": torch.float32}
    dtypes |= {"bf16": torch.bfloat16} if choose_dtype("auto", place) == torch.bfloat16 else {}
    ceilings = {name: ceiling(place, dtype) for name, dtype in dtypes.items()}
    rates = ", ".join(f"{rate / 1e9:.0f} GFLOP/s in {name}" for name, rate in ceilings.items())
    print(f"torch {torch.__version__}, {place}, {torch.get_num_threads()} threads, {rates}\n")
    print("| Shape | Fastest peer | Its ms | Our ms | Speed-up | Of ceiling | Its MB | Our MB |")
    print("|---" * 8 + "|")
    ratios: dict[str, list[tuple[float, float]]] = {}
    for case in (case for case in CASES if only in str(case)):
        settings = [("climop", p, place.type == "cuda" and case.training) for p in dtypes]
        settings += [
            (library, precision, mode)
            for library in PEERS[case.arch]
            for precision in dtypes
            for mode in [False, *[True] * compiled]
            if not {library, f"{library}, compiled" * mode} & set(without or ())
        ]
        contenders = [Contender(*s, python_for(s[0], peers), environment) for s in settings]
        race(case, contenders, str(place), seconds)
        for contender in contenders:
            print(f"{case}: {contender.name}: {contender.error or contender}", file=sys.stderr)
        for ours in (c for c in contenders if c.library == "climop" and not c.error):
            precision = ours.setting["precision"]
            rivals = [c for c in contenders if c.library != "climop" and not c.error]
            rivals = [c for c in rivals if c.setting["precision"] in ("float32", precision)]
            if not rivals:
                print(f"| {case}, {precision} | none ran | | {ours} | | | | {ours.memory:.0f} |")
                continue
            best = min(rivals, key=Contender.median)
            gain, share = (
                best.median() / ours.median(),
                case.products / ours.median() / ceilings[precision],
            )
            cells = [
                f"{case}" + f", {precision}" * (len(dtypes) > 1),
                best.name,
                best,
                ours,
                f"{gain:.2f}",
            ]
            cells += [f"{share:.0%}", f"{best.memory:.0f}", f"{ours.memory:.0f}"]
            print(f"| {' | '.join(map(str, cells))} |", flush=True)
            kind = (
                f"{case.arch.upper()} {'training' if case.training else 'inference'}, {precision}"
            )
            ratios.setdefault(kind, []).append((gain, ours.memory / max(best.memory, 1)))
    print()
    for kind, pairs in ratios.items():
        speed, memory = np.exp(np.log(np.clip(pairs, 1e-3, None)).mean(0))
        print(f"{kind}: {speed:.2f}x (least {min(pairs)[0]:.2f}x), in {memory:.2f} of the memory")


if __name__ == "__main__":
    typer.run(main)
