import numpy as np
import pytest
import torch
import xarray as xr

import climop
from climop.simulate.planar.navier_stokes import NavierStokes, standard_forcing
from climop.simulate.planar.samples import axis
from climop.training import record
from climop.training.config import DataConfig, Physics
from climop.training.record import Record
from climop.training.residual import equation_residual, step_residual

SMALL = {"model": {"width": 16, "depth": 1, "modes": 5, "position": False, "norm": False}}


def diffused(samples=64, points=32, seed=0):
    """Simulated pairs: four waves, and the same after they have decayed and moved."""
    x, k = axis("x", points, 2 * np.pi, True), np.arange(1, 5)[:, None]
    sizes = np.random.default_rng(seed).normal(size=(samples, 4, 2)) @ [1, 1j]
    waves = np.exp(1j * k * x.values)
    fields = {
        "after": 3 + (sizes @ (waves * np.exp(-0.1 * k**2 - 0.5j * k))).real,
        "before": (sizes @ waves).real,
    }
    return xr.Dataset(
        {name: (("sample", "x"), v.astype("f4")) for name, v in fields.items()}, {"x": x}
    )


def train(data, out, recipe, **settings):
    return climop.train(data, out, recipe, settings=settings, tracking="off")


@pytest.fixture(scope="module")
def operator(tmp_path_factory):
    return train(
        diffused(),
        tmp_path_factory.mktemp("pairs"),
        SMALL,
        steps=200,
        **{"data.prognostic": "after"},
    )


@pytest.fixture(scope="module")
def flows(tmp_path_factory):
    return climop.simulate_navier_stokes(
        tmp_path_factory.mktemp("flows") / "w", 24, points=16, times=6, refine=2, viscosity=0.003
    )


@pytest.mark.parametrize("points", [32, 128])
def test_pairs_are_learned_and_hold_on_a_finer_grid(operator, points, tmp_path):
    test = diffused(10, points, seed=1)
    found = climop.predict(operator, test[["before"]], out=tmp_path / "p.zarr").after
    errors = np.linalg.norm(found - test.after, axis=1) / np.linalg.norm(test.after, axis=1)
    assert errors.mean() < 0.01
    assert climop.evaluate(operator, test).relative_l2.item() == pytest.approx(
        errors.mean(), rel=1e-3
    )


def test_names_and_labels_of_planar_data_mean_nothing_and_are_kept(tmp_path):
    data = diffused().assign_coords(sample=np.arange(100, 164))
    data = data.assign(q=-data.before, u1=data.after).drop_vars("after")
    model = train(data, tmp_path / "m", SMALL, steps=60, **{"data.prognostic": "q,u1"})
    found = climop.predict(model, data, out=tmp_path / "p.zarr")
    assert found.q.min() < -2 and found.u1.sample[0] == 100
    with pytest.raises(climop.ClimopError, match="the axis 'channel'"):
        climop.predict(model, data.assign(before=data.before.expand_dims(channel=2)))


def test_an_operator_is_a_differentiable_function(operator):
    test = diffused(2, seed=1)
    start = torch.tensor(test.before.values)[:, None].requires_grad_()
    found = climop.as_function(operator)(start)
    np.testing.assert_allclose(
        found[:, 0].detach(), climop.predict(operator, test).after, atol=1e-5
    )
    wave = torch.tensor(test.x.values).cos().float()
    (slope,) = torch.autograd.grad((found * wave).sum(), start)
    np.testing.assert_allclose(slope[0, 0], np.exp(-0.1) * np.cos(test.x + 0.5), atol=0.15)


def test_what_does_not_fit_a_planar_model_is_refused(operator, tmp_path):
    test = diffused(2)
    for call, message in [
        (lambda: train(test, tmp_path, SMALL), "Name the outputs"),
        (lambda: climop.rollout(operator, test), "climop predict"),
        (lambda: climop.predict(operator, test.assign_coords(x=2 * test.x)), "same space"),
        (lambda: climop.predict(operator, test.where(test.x > 0)), "sample 0 is NaN"),
        (lambda: climop.predict(operator, test, points={"x": [1]}), "Only a DeepONet"),
        (
            lambda: train(
                test, tmp_path, {"model": {"arch": "sfno"}, "data": {"prognostic": "after"}}
            ),
            "--arch fno",
        ),
    ]:
        with pytest.raises(climop.ClimopError, match=message):
            call()


def test_a_deeponet_answers_between_its_grid_points(tmp_path):
    recipe = {"model": {"arch": "deeponet", "width": 24, "depth": 1, "modes": 16}, "batch": 16}
    data = {"data.prognostic": "after", "data.symmetries": ["shift"]}
    model, fine = train(diffused(), tmp_path, recipe, steps=250, **data), diffused(5, 96, seed=1)
    found = climop.predict(model, diffused(5, seed=1), points={"x": fine.x[1::3]}).after
    assert np.linalg.norm(found - fine.after.values[:, 1::3]) < 0.05 * np.linalg.norm(
        fine.after[:, 1::3]
    )


def test_trajectories_never_run_into_each_other_and_read_alike_from_disk(flows, monkeypatch):
    held = Record(flows, DataConfig(validation=0.25))
    monkeypatch.setattr(record, "MEMORY_BYTES", 0)
    index = held.follow(held.starts(4), 4)
    assert len(index) == 18 * 3 and (index // 6 == index[:, :1] // 6).all()
    assert held.starts(4, validation=True).min() == 18 * 6
    assert torch.equal(Record(flows, DataConfig()).read(index), held.read(index))
    assert np.array_equal(held.read(np.array([15]))[0, 0], flows.vort[2, 3])


@pytest.mark.parametrize(
    ("settings", "first"),
    [
        ({"step.history": 3}, 3),
        ({"data.given": 2, "model.modes": 3, "model.inner_points": 8, "batch": 4}, 2),
        ({"physics.equation": "navier-stokes", "physics.viscosity": 0.003}, 1),
    ],
)
def test_trajectories_are_learned_step_by_step_or_at_once(flows, tmp_path, settings, first):
    model = train(flows, tmp_path, SMALL, steps=100, **settings)
    truth, found = flows.vort[-2:, first:], climop.predict(model, flows.isel(sample=[-2, -1])).vort
    assert np.array_equal(found.time, truth.time)
    assert np.linalg.norm(found - truth) < 0.35 * np.linalg.norm(
        truth - flows.vort.values[-2:, first - 1 : first]
    )


def test_the_residual_of_a_true_step_is_of_fifth_order():
    solver = NavierStokes(standard_forcing(16).double(), 0.003)
    start = 3 * torch.randn(16, 16, generator=torch.Generator().manual_seed(0)).double()
    start = solver.advance(start)

    def size(span):
        end = start
        for _ in range(16):
            end = solver.advance(end, span / 16)
        return step_residual(solver.tendency, start, end, span).norm()

    assert size(0.1) / size(0.05) == pytest.approx(32, rel=0.2)


def test_the_shallow_water_residual_tells_the_true_step_from_none(tmp_path):
    flow = climop.simulate_shallow_water(
        tmp_path / "f", days=0.25, every="1h", grid="32x64", members=2
    )
    recipe = {"step": {"climate": False}, "model": {"width": 8, "depth": 1}, "steps": 2}
    model = train(
        flow[["z", "u", "v"]], tmp_path / "m", recipe, **{"physics.equation": "shallow-water"}
    )
    residual = equation_residual(model, Physics(equation="shallow-water"))
    before, after = torch.tensor(np.stack([flow[n][3:5] for n in model.spec.outputs], axis=2))
    true, none = (residual(before, end).square().mean((0, 2, 3)).sqrt() for end in (after, before))
    assert (true < 0.2 * none).all()
    assert climop.evaluate(model, flow).relative_l2.shape == (2, 3)
