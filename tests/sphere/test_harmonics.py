import numpy as np
import pytest
import torch
import torch_harmonics as peer
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import sph_harm_y

from climop.errors import ClimopError
from climop.sphere import EARTH_RADIUS, Grid
from climop.sphere.grid import KINDS
from climop.sphere.harmonics import Harmonics, power, regrid
from climop.sphere.matrix_transform import band_slices, basis, expand, project

SHARED = [("gauss:32x64", "legendre-gauss", 32), ("poles:33x64", "equiangular", 16)]


def coefficients(size, *batch):
    generator = torch.Generator().manual_seed(size)
    modal = torch.randn(*batch, size, size, dtype=torch.complex128, generator=generator).tril()
    modal[..., 0] = modal[..., 0].real + 0j
    return modal


def relative(ours, theirs):
    return ((ours - theirs).abs().max() / theirs.abs().max()).item()


def angles(grid):
    phi, lam = np.meshgrid(np.radians(grid.latitude), np.radians(grid.longitude), indexing="ij")
    return torch.from_numpy(phi), torch.from_numpy(lam)


@given(st.sampled_from(KINDS), st.integers(4, 75), st.integers(0, 1), st.floats(-180, 180))
def test_round_trips_reach_the_full_bandwidth(kind, nlat, odd, origin):
    transform = Harmonics(Grid(kind, nlat, 2 * nlat + odd, origin))
    assert transform.max_degree >= nlat - 2
    modal = coefficients(transform.max_degree + 1, 2)
    assert relative(transform.to_modal(transform.to_nodal(modal)), modal) < 1e-12
    modal[:, 0] = 0
    back = transform.vorticity_divergence(*transform.wind(*modal))
    assert relative(torch.stack(back), modal) < 1e-12


@pytest.mark.parametrize("kind", KINDS)
def test_a_single_harmonic_is_scipys(kind):
    grid = Grid(kind, 20, 40, origin=4.5)
    field = (
        2
        * ((1 - 2j) * sph_harm_y(17, 6, grid.colatitude[:, None], np.radians(grid.longitude))).real
    )
    modal = Harmonics(grid).to_modal(torch.from_numpy(field))
    assert modal[17, 6].item() == pytest.approx(1 - 2j)
    assert modal.abs().sum().item() == pytest.approx(5**0.5)
    assert power(modal)[17].item() == pytest.approx(10 / (4 * np.pi))


@pytest.mark.parametrize(("name", "peer_grid", "size"), SHARED)
def test_float32_transforms_agree_with_torch_harmonics(name, peer_grid, size):
    grid = Grid.parse(name)
    ours, shape = Harmonics(grid, size - 1), (*grid.shape, size, size, peer_grid)
    modal = coefficients(size, 2).cfloat()
    field = peer.InverseRealSHT(*shape).float()(modal)
    assert relative(ours.to_nodal(modal), field) < 1e-5
    assert relative(ours.to_modal(field), peer.RealSHT(*shape).float()(field)) < 1e-5

    # The peer's vectors are (southward, eastward), and its coefficients those of potentials.
    modal[:, 0] = 0
    south, east = peer.InverseRealVectorSHT(*shape).float()(modal)
    vorticity, divergence = ours.vorticity_divergence(east, -south, radius=1)
    degree = torch.arange(size)[:, None]
    potentials = peer.RealVectorSHT(*shape).float()(torch.stack([south, east]))
    assert relative(divergence, -degree * (degree + 1) * potentials[0]) < 1e-5
    assert relative(vorticity, degree * (degree + 1) * potentials[1]) < 1e-5


@pytest.mark.parametrize("kind", KINDS)
def test_rossby_haurwitz_vorticity_and_an_analytic_gradient(kind):
    transform = Harmonics(Grid(kind, 17, 36))
    phi, lam = angles(transform.grid)
    c, s, k = phi.cos(), phi.sin(), 7.848e-6
    u = EARTH_RADIUS * k * (c + c**3 * (4 * s**2 - c**2) * (4 * lam).cos())
    v = -EARTH_RADIUS * k * 4 * c**3 * s * (4 * lam).sin()
    vorticity, divergence = transform.vorticity_divergence(u, v)
    exact = 2 * k * s - 30 * k * s * c**4 * (4 * lam).cos()
    assert relative(transform.to_nodal(vorticity), exact) < 1e-11
    assert divergence.abs().max() < 1e-16

    east, north = transform.gradient(transform.to_modal(s + s * c * lam.sin()), radius=1)
    assert relative(east, s * lam.cos()) < 1e-11
    assert relative(north, c + (2 * phi).cos() * lam.sin()) < 1e-11


def test_transforms_have_true_gradients_even_after_use_in_inference_mode():
    transform = Harmonics(Grid.parse("5x8"))
    wind = torch.randn(2, 5, 8, dtype=torch.float64, generator=torch.Generator().manual_seed(0))

    def both_ways(wind):
        vorticity, divergence = transform.vorticity_divergence(*wind, radius=1)
        return transform.to_nodal(vorticity + transform.to_modal(wind[0])), *transform.gradient(
            divergence, 1
        )

    with torch.inference_mode():
        both_ways(wind)
    assert torch.autograd.gradcheck(both_ways, wind.requires_grad_(), fast_mode=True)


def test_spectral_regridding_moves_a_smooth_field_exactly():
    source, target = Grid("centred", 12, 24, -180), Grid.parse("25x48")

    def field(grid):
        phi, lam = angles(grid)
        return phi.sin() ** 3 + phi.cos() ** 2 * (2 * lam + 1).cos() + phi.cos() * lam.sin()

    assert relative(regrid(field(source), source, target), field(target)) < 1e-12
    with pytest.raises(ClimopError, match="NaN"):
        regrid(field(source) * torch.nan, source, target)


@pytest.mark.parametrize("groups", [2, 3, 5, 6])
@pytest.mark.parametrize("degrees", [17, 30])
def test_a_fourier_transform_in_two_steps_equals_one_in_one(groups, degrees):
    grid, field = Grid("poles", 33, 60, 7), torch.randn(60, 33, 2).double()

    def filtered(role, groups):
        given = field.dtype, field.device, groups
        bands = project(field, basis(grid, degrees, "analysis", *given))
        return expand(bands, basis(grid, degrees, role, *given))

    for role in ("synthesis", "east", "north"):
        assert relative(filtered(role, groups), filtered(role, 1)) < 1e-12


def test_the_matrix_transform_equals_the_exact_one():
    grid, size = Grid("gauss", 40, 80, 10), 40
    exact, modal = Harmonics(grid), coefficients(size, 3)
    field = exact.to_nodal(modal)

    def matrices(role):
        return basis(grid, size, role, torch.float64, torch.device("cpu"))

    bands = project(field.permute(2, 1, 0), matrices("analysis"))
    for band, degrees in zip(bands, band_slices(size), strict=True):
        found = torch.complex(band[0::2], band[1::2]).permute(2, 1, 0)
        assert relative(found, modal[:, degrees, : degrees.stop]) < 1e-12
    for role, wanted in zip(
        ("synthesis", "east", "north"), (field, *exact.gradient(modal, 1)), strict=True
    ):
        assert relative(expand(bands, matrices(role)).permute(2, 1, 0), wanted) < 1e-12
