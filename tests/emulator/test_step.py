import numpy as np
import pytest
import torch
import xarray as xr

import climop
from climop.emulator import Forcing, initial_state
from climop.emulator.domain import Domain
from climop.emulator.initial import surface_pressure
from climop.emulator.noise import ResidualNoise, draws, random_fields, scale_factors
from climop.errors import ClimopError
from climop.sphere import Grid
from climop.sphere.harmonics import harmonics, power

CPU = torch.device("cpu")
START = np.array(["2002-06-01"], "datetime64[s]")


def test_air_mass_is_conserved_and_water_stays_positive(seasonal):
    model, record = seasonal
    run = climop.rollout(model, record, START[0], days=100)
    area = Grid.parse("12x24").area
    mass = run.sp.values.astype(float).mean(-1) @ area
    assert (
        np.abs(mass - record.sp.sel(time=START[0]).values.astype(float).mean(-1) @ area).max()
        < 0.02
    )
    assert run.tp.min() == 0 and run.q.min() == 0


def test_the_step_has_the_gradient_of_finite_differences(seasonal):
    model, record = seasonal
    state = initial_state(model, record, START)
    conditions = Forcing(model)(START + model.spec.time_step)
    unit = model.statistic("anomaly", "prognostic")
    direction = unit * torch.randn(state.fields.shape, generator=torch.Generator().manual_seed(0))

    def warmth(amount):
        moved = model.start(state.fields + amount * direction, START)
        return model.step(moved, conditions)[1][0, 1, :4].double().sum()

    amount = torch.zeros((), requires_grad=True)
    (slope,) = torch.autograd.grad(warmth(amount), amount)
    assert slope.item() == pytest.approx((warmth(0.01) - warmth(-0.01)).item() / 0.02, rel=0.02)


def test_any_layout_and_grid_of_the_initial_data_gives_the_same_state(seasonal):
    model, record = seasonal
    near = record.sel(time=slice("2002-05-30", "2002-06-02"))
    turned = near.assign_coords(longitude=(near.longitude + 180) % 360 - 180).sortby(
        ["longitude", "latitude"]
    )
    turned = turned.rename(latitude="lat", longitude="lon").transpose(..., "lon", "lat")
    wanted = initial_state(model, near, START).fields
    assert torch.equal(initial_state(model, climop.open_dataset(turned), START).fields, wanted)

    fine = climop.rollout(model, near, START[0], days=1, noise=False, grid="24x48")
    back = initial_state(model, fine, fine.time.values).fields[0, -1, 1]
    own = climop.rollout(model, near, START[0], days=1, noise=False).t.sel(level=850)[0]
    assert fine.sizes["latitude"] == 24
    assert np.sqrt(np.mean((back.numpy() - own.values) ** 2)) < 0.15 * model.spec.fields[1].anomaly


def test_a_two_time_model_starts_from_one_time_and_uses_two_when_it_can(seasonal):
    model, record = seasonal
    both, one = (initial_state(model, d, START).fields for d in (record, record.sel(time=START)))
    assert torch.equal(one[:, 0], both[:, 1]) and torch.equal(one[:, 1], both[:, 1])
    assert np.array_equal(both[0, 0, 0], record.sp.sel(time="2002-05-31"))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda ds: ds.drop_vars("q"), "no field 'q850'"),
        (lambda ds: ds.assign(sp=ds.sp.where(ds.latitude < 50)), "sp is NaN at 25.0%"),
        (lambda ds: ds.isel(longitude=slice(0, 10)), "regional"),
        (lambda ds: ds.isel(time=slice(0, 9)), "no time 2002-06-01T00:00.*nearest is 2001-01-09"),
    ],
)
def test_bad_initial_data_names_its_fault(seasonal, spoil, message):
    model, record = seasonal
    with pytest.raises(ClimopError, match=message):
        initial_state(model, spoil(record), START)


def test_surface_pressure_matches_the_standard_atmosphere():
    def pressure(geopotential):
        return 101325 * (1 - 0.0065 * geopotential / 9.80665 / 288.15) ** 5.25588

    levels = np.array([1000, 850, 500, 250.0])
    heights = 9.80665 * 288.15 / 0.0065 * (1 - (levels / 1013.25) ** (1 / 5.25588))
    ground = 9.80665 * np.array([-400, 0, 700, 3000, 5500])
    found = surface_pressure(heights[:, None] + 0 * ground, levels, ground)
    assert found == pytest.approx(pressure(ground), rel=1e-3)


def test_fitted_noise_has_the_spectrum_correlation_and_envelope_of_the_errors():
    grid, count = Grid.parse("20x40"), 300
    keys = [(n,) for n in range(count)]
    fields = random_fields(Domain.of(grid), scale_factors(20, 2), draws(keys, CPU))
    assert fields.square().mean((0, 2, 3)).tolist() == pytest.approx([1, 1], rel=0.1)
    storms = torch.linspace(2, 0.5, 20)[:, None]
    errors = storms * torch.stack([fields[:, 0], 0.6 * fields[:, 0] + 0.8 * fields[:, 1]], dim=1)
    noise, season = ResidualNoise(Domain.of(grid), 20, 2, 1), torch.ones(count, 1)
    noise.fit(errors, season)
    with torch.no_grad():
        made = noise(season, draws([(1, n) for n in range(count)], CPU))
    ours, theirs = (power(harmonics(grid).to_modal(x)).mean(0)[:, 2:] for x in (made, errors))
    assert torch.allclose(ours, theirs, rtol=0.2)
    assert (made[:, 0] * made[:, 1] / storms**2).mean().item() == pytest.approx(0.6, abs=0.05)
    assert made[:, 0, 3].std().item() == pytest.approx(storms[3].item(), rel=0.1)


def test_fitted_noise_on_a_region_has_the_errors_variance_and_smoothness():
    region = Domain(tuple(range(50, 30, -1)), tuple(range(30)))
    white = draws([(n,) for n in range(200)], CPU)((1, 20, 30))
    smooth = sum(white.roll(shift, (2, 3)) for shift in [(0, 0), (0, 1), (1, 0), (1, 1)])
    noise, season = ResidualNoise(region, 11, 2, 1), torch.ones(200, 1)
    noise.fit(torch.cat([smooth, -3 * smooth], dim=1), season)
    with torch.no_grad():
        made = noise(season, draws([(1, n) for n in range(200)], CPU))
    assert made.std((0, 2, 3)).tolist() == pytest.approx([2, 6], rel=0.03)
    assert torch.allclose(made[:, 1], -3 * made[:, 0], atol=0.05)
    assert (made[:, 0] * made[:, 0].roll(1, -1)).mean().item() / 4 == pytest.approx(0.5, abs=0.06)


def test_global_means_follow_their_forcing_whatever_the_network_does(waves, fit):
    record = waves(("t850", "sst"), count=400)
    warming = xr.DataArray(2 * np.sin(np.arange(400) / 40), {"time": record.time}).astype("f4")
    record["sst"] += warming
    record["t"] += 1.5 * warming
    model = fit(record, steps=2)
    model.network.decoder.bias += 5
    means = [
        climop.rollout(model, record, days=10, noise=False, sst_offset=offset).t[-4:, 0]
        for offset in (0, 1)
    ]
    cool, warm = (
        run.mean(["time", "longitude"]).values @ model.spec.domain.grid.area for run in means
    )
    assert warm - cool == pytest.approx(1.5, rel=0.05)
    assert cool == pytest.approx(model.spec.fields[0].mean, abs=0.05)


def test_a_wild_state_reaches_the_network_clipped_and_is_itself_kept(seasonal):
    model, record = seasonal
    state = initial_state(model, record, record.time.values[-1:])
    state.fields[0, :, 1, 5, 7] += 500
    inputs, base = model.prepare(state, Forcing(model)(state.time), None)
    assert inputs.abs().max() == 6 and base[0, 1, 5, 7] > 700
