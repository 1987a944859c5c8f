"""What CUDA graphs need of the step. Only the last tests need a GPU."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import climop
from climop.emulator import Forcing, initial_state
from climop.emulator.noise import draws
from climop.forecast import replay, stepping
from climop.training import loop

cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


class NothingFromTheHost(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        for leaf in tree_leaves((args, kwargs)):
            assert not (torch.is_tensor(leaf) and leaf.is_cpu and leaf.ndim), function
        return function(*args, **kwargs or {})


def plain(graph, _):
    assert "torch__dynamo_utils_wrapped" not in graph.code and "torch.tensor" not in graph.code
    return graph


def start(model, data, members=2):
    state = initial_state(model, data, data.time.values[-1:]).repeat(members)
    return state, Forcing(model)(state.time)


@pytest.mark.parametrize("arch", ["sfno", "fno", "afno", "deeponet", "graph"])
def test_a_step_neither_reads_nor_copies_between_host_and_device(waves, fit, arch):
    """On the meta device a read raises, since its tensors have no values."""
    data = waves(("sp", "tp", "sst"), count=40)
    settings = {"model.arch": arch, "model.nodes": 32, "step.noise_channels": 2, "tuning.share": 0}
    model = fit(data, steps=1, **settings)
    state, conditions = start(model, data)
    model = model.frozen("cpu").to("meta")
    state = replace(state, fields=state.fields.to("meta"), air_mass=state.air_mass.to("meta"))
    conditions = type(conditions)(*(part.to("meta") for part in vars(conditions).values()))
    inputs = state, conditions, lambda shape: torch.empty(2, *shape, device="meta")
    with torch.no_grad():
        model.predict(*inputs)
        with NothingFromTheHost():
            assert model.predict(*inputs).shape == (2, 2, 12, 24)


def test_replaying_from_fixed_buffers_equals_plain_steps(seasonal, monkeypatch):
    model, data = seasonal
    model.spec, before = model.spec.replace(inflation=1.5), model.spec
    plain = climop.rollout(model, data, days=6, members=2, device="cpu")
    monkeypatch.setattr(replay, "record", lambda work: work)
    monkeypatch.setattr(stepping, "fastest_predictor", lambda model, _: replay.Replay(model, False))
    replayed, model.spec = climop.rollout(model, data, days=6, members=2, device="cpu"), before
    np.testing.assert_allclose(replayed.t, plain.t, atol=1e-4)


@pytest.mark.parametrize("arch", ["sfno", "fno"])
def test_the_step_compiles_as_one_graph_that_makes_no_constants(waves, fit, arch):
    model = fit(data := waves(("sp", "sst"), count=40), steps=2, **{"model.arch": arch})
    model, key = model.frozen("cpu"), [(0,), (1,)]
    predictor = replay.Replay(model, compiled=False)
    state, conditions = start(model, data)
    predictor.inputs, predictor.gain = (
        [state.fields, state.air_mass, *vars(conditions).values()],
        1.0,
    )
    with torch.no_grad():
        work = predictor._work(state, draws(key, model.device))
        torch.testing.assert_close(torch.compile(work, backend=plain, fullgraph=True)(), work())


@cuda
@pytest.mark.parametrize("steps_to_compile", [1, 10**9])
def test_a_cuda_graph_equals_eager_steps(monkeypatch, steps_to_compile):
    options = {"days": 5, "members": 2, "device": "cuda", "precision": "float32"}
    monkeypatch.setattr(replay, "_STEPS_TO_COMPILE", steps_to_compile)
    recorded = climop.rollout(**options).z
    monkeypatch.setattr(replay, "_STEPS_TO_RECORD", 10**9)
    np.testing.assert_allclose(recorded, climop.rollout(**options).z, atol=5)


@cuda
def test_compiled_and_checkpointed_blocks_train_on_cuda(waves, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "_UPDATES_TO_COMPILE", 0)
    settings = {"checkpointing": True, "accumulate": 2}
    model = climop.train(
        waves(), tmp_path, settings=settings, steps=200, device="cuda", tracking="off"
    )
    assert model.spec.provenance["validation_loss"] < 0.8
