"""One contender of network.py, in a process of its own: it times the work that it is asked for.

Requests and answers are lines of JSON. It imports nothing but torch and its own library, so that it
runs in a peer's environment.
"""

import gc
import json
import os
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch

CHANNELS = 16


def build(library: str, case: dict, dtype: torch.dtype) -> torch.nn.Module:
    """Return a network with the case's width, depth and bandwidth, and MLPs of one size."""
    (rows, columns), width, depth = case["grid"], case["width"], case["depth"]
    kind = "equiangular" if rows % 2 else "legendre-gauss"
    if library == "torch-harmonics":
        from torch_harmonics.examples.models import SphericalFourierNeuralOperator as Peer

        sizes = {"in_chans": CHANNELS, "out_chans": CHANNELS, "embed_dim": width}
        return Peer((rows, columns), kind, scale_factor=1, num_layers=depth, **sizes)
    if library == "fme":
        from fme.ace.models.modulus.sfnonet import SphericalFourierNeuralOperatorNet as Peer
        from fme.ace.registry.sfno import SphericalFourierNeuralOperatorBuilder as Settings

        settings = Settings(
            operator_type="dhconv", embed_dim=width, num_layers=depth, data_grid=kind
        )
        return Peer(settings, in_chans=CHANNELS, out_chans=CHANNELS, img_shape=(rows, columns))
    if library == "neuraloperator":
        from neuralop.models import FNO as Peer

        plain = {"lifting_channel_ratio": 1, "projection_channel_ratio": 1}
        return Peer((24, 24), CHANNELS, CHANNELS, width, depth, **plain)
    from climop.devices import choose_device
    from climop.models import ModelConfig, build_network, freeze
    from climop.sphere import Grid

    # neuraloperator's block has a linear path and a narrow MLP: as many weights as a ratio of 1.
    own = (
        {"mlp_ratio": 1, "modes": 12}
        if case["arch"] == "fno"
        else {"knots": None, "gradients": False}
    )
    config = ModelConfig(arch=case["arch"], width=width, depth=depth, norm=False, **own)
    network = build_network(
        config, CHANNELS, CHANNELS, (True, True), Grid.parse(f"{rows}x{columns}")
    )
    network.to(choose_device(case["device"]))
    return network if case["training"] else freeze(network, dtype)


def prepare(library: str, case: dict, precision: str, compiled: bool) -> Callable[[], None]:
    dtype, device = (
        torch.bfloat16 if precision == "bf16" else torch.float32,
        torch.device(case["device"]),
    )
    network = build(library, case, dtype).to(device).train(case["training"])
    call = torch.compile(network, dynamic=False) if compiled else network
    x, ours = (
        torch.randn(case["batch"], CHANNELS, *case["grid"], device=device),
        library == "climop",
    )

    def work() -> torch.Tensor:
        with torch.set_grad_enabled(case["training"]):
            with torch.autocast(device.type, torch.bfloat16, precision == "bf16" and not ours):
                y = call(x.to(dtype) if ours else x).float()
            if case["training"]:
                network.zero_grad()
                y.square().mean().backward()
        return y

    if ours and device.type == "cuda" and not case["training"]:
        from climop.forecast.replay import record

        return record(work)
    return work


def memory(device: str, kind: str) -> float:
    """Return the megabytes in use (VmRSS), or their peak (VmHWM)."""
    if device != "cpu":
        return (
            torch.cuda.max_memory_allocated if kind == "VmHWM" else torch.cuda.memory_allocated
        )() / 1e6
    return int(re.search(rf"{kind}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1e3


def main(library: str) -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    for line in sys.stdin:
        request = json.loads(line)
        try:
            if "case" in request:
                device = request["case"]["device"]
                # A tiny network first, so that the libraries' own memory is not counted.
                tiny = request["case"] | {"grid": (24, 48), "width": 8, "batch": 1}
                prepare(library, tiny, request["precision"], False)()
                gc.collect()
                base, work = memory(device, "VmRSS"), prepare(library, **request)
            began = time.perf_counter()
            work()
            if device != "cpu":
                torch.cuda.synchronize()
            answer = {
                "seconds": time.perf_counter() - began,
                "memory": memory(device, "VmHWM") - base,
            }
        except Exception as error:
            answer = {"error": f"{type(error).__name__}: {' '.join(str(error).split())[:80]}"}
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
