from itertools import islice

import numpy as np
import pytest
import torch
from scipy import ndimage

from climop.analysis.vortex import event_table, polar_vortex
from climop.data.store import StoreWriter
from climop.errors import ClimopError
from climop.simulate.shallow_water import simulate_shallow_water
from climop.simulate.shallow_water_cases import CASES
from climop.simulate.shallow_water_solver import ROTATION, ShallowWater
from climop.sphere import EARTH_RADIUS as A
from climop.sphere import Grid

SOLVER = ShallowWater(Grid("gauss", 32, 64))
PHI = torch.from_numpy(np.radians(SOLVER.grid.latitude))[:, None] + torch.zeros(64)
LAM = torch.from_numpy(np.radians(SOLVER.grid.longitude))


def after(state, days):
    return next(islice(SOLVER.run(state, 86400, lambda _: 0), days, None))


def test_williamson_2_is_balanced_and_steady():
    speed = 2 * np.pi * A / (12 * 86400)
    exact = 2.94e4 - (A * ROTATION * speed + speed**2 / 2) * PHI.sin() ** 2
    mean = 2.94e4 - (A * ROTATION * speed + speed**2 / 2) / 3
    state = SOLVER.balanced(SOLVER.sht.to_modal(2 * speed / A * PHI.sin()), mean)
    np.testing.assert_allclose(SOLVER.sht.to_nodal(after(state, 2)[2]), exact, rtol=1e-5)


def test_a_rossby_haurwitz_wave_moves_at_its_speed_in_a_deep_fluid():
    rate = 7.848e-6
    vorticity = rate * PHI.sin() * (2 - 30 * PHI.cos() ** 4 * torch.cos(4 * LAM))
    start = SOLVER.balanced(SOLVER.sht.to_modal(vorticity), 1e7)
    turned = -np.degrees(float((after(start, 1)[0, 5, 4] / start[0, 5, 4]).angle())) / 4
    assert turned == pytest.approx(12.195, rel=0.01)


def test_random_flow_keeps_its_mass_and_nearly_its_energy():
    def energy(state):
        u, v = SOLVER.sht.wind(state[0], state[1])
        depth = SOLVER.sht.to_nodal(state[2])
        density = depth * (u * u + v * v) + (depth - state[2, 0, 0].real / np.sqrt(4 * np.pi)) ** 2
        return density.mean(-1).numpy() @ SOLVER.grid.area

    start = CASES["random"].start(SOLVER, np.random.default_rng(0))
    start[:, 7:] = 0  # the scales that hyperdiffusion is meant to remove
    end = after(start, 1)
    assert end[2, 0, 0].item() == pytest.approx(start[2, 0, 0].item(), rel=1e-12)
    assert 0.98 < energy(end) / energy(start) < 1


def test_the_galewsky_jet_has_its_polar_depths():
    solver = ShallowWater(Grid("gauss", 128, 256))
    depth = solver.sht.to_nodal(CASES["galewsky"].start(solver, None)[2]).mean(-1) / 9.80616
    np.testing.assert_allclose(depth[[0, -1]], [9071.21, 10158.19], atol=1)


@pytest.mark.parametrize(("case", "pieces"), [("displacement", 1), ("split", 2)])
def test_the_split_and_the_displacement_are_told_apart(tmp_path, case, pieces):
    run = simulate_shallow_water(tmp_path / "run.zarr", case, days=15, grid="32x64", every="1d")
    # The truth, without moments: how many lows hold the deepest third of the vortex.
    height = run["z"].isel(time=-1, latitude=slice(12)).values
    deep = height < height.min() + np.ptp(height) / 3
    assert ndimage.label(np.roll(deep, -np.argmin(deep.any(axis=0)), axis=1))[1] == pieces
    kinds = event_table(polar_vortex(run))["kind"]
    assert kinds[kinds.isin(["split", "displacement"])].tolist() == [case]


def test_an_interrupted_run_continues_and_other_settings_are_refused(tmp_path, monkeypatch):
    settings = {"days": 1, "grid": "32x64", "members": 2, "seed": 3}
    whole, write = simulate_shallow_water(tmp_path / "whole.zarr", **settings), StoreWriter.write

    def fail_late(store, index, values):
        if index == 2:
            raise KeyboardInterrupt
        write(store, index, values)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(StoreWriter, "write", fail_late)
        simulate_shallow_water(tmp_path / "cut.zarr", **settings)
    assert simulate_shallow_water(tmp_path / "cut.zarr", **settings).equals(whole)
    assert not np.allclose(whole["u"][:, 0], whole["u"][:, 1], atol=1)
    with pytest.raises(ClimopError, match="--overwrite"):
        simulate_shallow_water(tmp_path / "cut.zarr", **settings | {"seed": 4})
