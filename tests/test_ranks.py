"""Two gloo ranks on loopback, started by torchrun."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest
import torch
import xarray as xr

import climop
from climop import ranks

RECIPE = {"model.width": 8, "model.depth": 1, "batch": 3, "precision": "float32", "tuning.share": 0}

# Runs commands on each rank. If asked to, the second rank dies in the middle of training.
PROGRAM = """
import os, signal, sys
import climop
from climop.cli import main
from climop.training import loop

loop._CHECKPOINT_SECONDS, update = 0, loop.Trainer._update

def fatal(trainer, objective):
    if (os.environ["RANK"], trainer.position.step, sys.argv[1]) == ("1", 9, "die"):
        os.kill(os.getpid(), signal.SIGKILL)
    return update(trainer, objective)

loop.Trainer._update = fatal
for line in sys.argv[2:]:
    try:
        main(line.split())
    except SystemExit as stop:
        assert not stop.code
"""
TRAIN = "train --data data.nc --steps 16 --tracking off " + " ".join(
    f"--set {k}={v}" for k, v in RECIPE.items()
)


def torchrun(folder, *arguments):
    (folder / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--nnodes=1"]
    command += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}
    options = {"cwd": folder, "env": environment, "capture_output": True, "text": True}
    return subprocess.run([*command, "program.py", *arguments], timeout=300, **options)


def assert_same_forecast(first, second, data):
    """Adam and Muon magnify rounding wherever a gradient is nearly 0, so compare what matters."""
    ours, theirs = (climop.rollout(model, data, days=0.5).msl for model in (first, second))
    np.testing.assert_allclose(ours, theirs, atol=2)  # a step changes it by 400 Pa


@pytest.mark.skipif(sys.platform != "linux", reason="the loopback interface is named for Linux")
def test_two_ranks_equal_one_process_and_recover_from_a_killed_rank(waves, tmp_path):
    (data := waves(count=120)).to_netcdf(tmp_path / "data.nc")
    options = {"settings": RECIPE, "steps": 16, "tracking": "off", "device": "cpu"}
    single = climop.train(tmp_path / "data.nc", tmp_path / "single", **options)
    killed = torchrun(tmp_path, "die", f"{TRAIN} --out two")
    assert killed.returncode and str(-signal.SIGKILL) in killed.stderr
    subprocess.run(["cp", "-r", tmp_path / "two", tmp_path / "alone"], check=True)
    assert_same_forecast(
        climop.train(tmp_path / "data.nc", tmp_path / "alone", **options), single, data
    )

    run = "rollout --model single --init data.nc --members 3 --precision float32 --days"
    scores = "evaluate --model single --data data.nc --days 1 --starts 3 --out scores.nc"
    tuned = f"{TRAIN} --out tuned --set tuning.share=0.8"
    done = torchrun(tmp_path, "live", f"{TRAIN} --out two", f"{run} 1", f"{run} 2", scores, tuned)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("Continuing from step") == done.stdout.count("two\n") // 2 == 1
    assert_same_forecast(climop.load_model(tmp_path / "two"), single, data)
    assert climop.load_model(tmp_path / "tuned").correction.any()
    alone = climop.rollout(single, data, days=2, members=3, device="cpu")
    np.testing.assert_allclose(climop.open_dataset(tmp_path / "run.zarr").msl, alone.msl, atol=0.1)
    wanted = climop.evaluate({"single": single}, data, days=1, starts=3).rmse
    np.testing.assert_allclose(xr.load_dataset(tmp_path / "scores.nc").rmse, wanted, rtol=0.02)


@pytest.mark.parametrize("count", [2, 3, 4, 7])
@pytest.mark.parametrize("size", [1, 3, 5, 8])
def test_the_shares_of_any_batch_join_into_the_whole(monkeypatch, count, size):
    whole, shares = torch.arange(size), []
    monkeypatch.setattr(ranks, "count", lambda: count)
    for number in range(count):
        monkeypatch.setattr(ranks, "number", lambda number=number: number)
        shares.append(whole[ranks.share(size)])

    class Group:
        def all_gather(self, parts, _):
            parts[:] = shares

    monkeypatch.setattr(ranks, "_group", Group)
    assert torch.equal(ranks.gather(shares[0], size), whole)


def test_accumulation_and_checkpointing_leave_the_result(waves, fit):
    data = waves(count=120)
    saving = fit(data, steps=16, accumulate=2, checkpointing=True, **RECIPE)
    assert_same_forecast(saving, fit(data, steps=16, **RECIPE), data)
