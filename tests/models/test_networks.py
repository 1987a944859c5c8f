import copy

import pytest
import torch
import torch_harmonics as peer
from torch.nn import functional

from climop.devices import choose_device, choose_dtype
from climop.errors import ClimopError
from climop.models import FNO, SFNO, ModelConfig, freeze, gated, layers
from climop.models.fno import PlanarFilter
from climop.models.sfno import GRADIENT_SCALE
from climop.sphere import Grid

KINDS = {"gauss": "legendre-gauss", "poles": "equiangular"}


def randomised(network):
    for weight in network.parameters():
        torch.nn.init.normal_(weight, std=0.2)
    return network


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def plain_sfno(network, x):
    """The same function with complex tensors, channels first, on torch-harmonics' transforms."""
    size = network.degrees

    def transform(kind, grid):
        return kind(*grid.shape, size, size, KINDS[grid.kind]).to(x.dtype)

    def pointwise(layer, h):
        return functional.conv2d(h, layer.weight[..., None, None], layer.bias)

    outer, inner = network.grid, network.inner
    analyse, synthesise = transform(peer.RealSHT, inner), transform(peer.InverseRealSHT, inner)
    modal = transform(peer.RealSHT, outer)(x)
    h = x if inner == outer else synthesise(modal)
    if network.gradients:
        potentials = torch.stack([modal, torch.zeros_like(modal)], dim=-3)
        south, east = transform(peer.InverseRealVectorSHT, inner)(potentials).unbind(-3)
        h = torch.cat([h, GRADIENT_SCALE * east, -GRADIENT_SCALE * south], dim=1)
    h = pointwise(network.encoder, h)
    for block in network.blocks:
        weight = torch.complex(*block.filter.matrices().unbind(1))
        h = h + synthesise(torch.einsum("bilm,lio->bolm", analyse(h), weight))
        normal = (h - h.mean(1, keepdim=True)) / (h.var(1, False, True) + 1e-5).sqrt()
        gated = functional.silu(pointwise(block.gate, normal)) * pointwise(block.value, normal)
        h = h + pointwise(block.output, gated)
    y = pointwise(network.decoder, h)
    if inner != outer:
        y = transform(peer.InverseRealSHT, outer)(analyse(y))
    return y + pointwise(network.skip, x)


@pytest.mark.parametrize(
    ("grid", "options"),
    [
        ("32x64", {"gradients": False, "knots": None}),
        ("33x64", {"gradients": False, "knots": 4}),
        ("36x72", {"modes": 20}),
        ("37x72", {"inner_latitudes": 26, "knots": 5}),
    ],
)
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-6), (torch.float32, 1e-4)])
def test_the_fast_sfno_equals_a_plain_one_in_values_and_gradients(grid, options, dtype, tolerance):
    grid = Grid.parse(grid)
    network = randomised(SFNO(ModelConfig(width=8, depth=2, **options), 3, 2, grid)).to(dtype)
    x = torch.randn(2, 3, *grid.shape, dtype=dtype, requires_grad=True)
    probe, leaves = torch.randn(2, 2, *grid.shape, dtype=dtype), [x, *network.parameters()]
    fast, plain = (
        [y, *torch.autograd.grad(y, leaves, probe)] for y in (network(x), plain_sfno(network, x))
    )
    for ours, theirs in zip(fast, plain, strict=True):
        assert (ours - theirs).norm() < tolerance * theirs.norm()


@pytest.mark.parametrize(
    ("module", "name", "value"),
    [
        (layers, "_BY_CONVOLUTION", True),
        (gated, "_KEPT_BYTES", 0),
        (gated, "_TILE_BYTES", 2**10),
        (torch.compiler, "is_compiling", lambda: True),
    ],
)
def test_each_route_through_the_mlp_equals_the_plain_network(monkeypatch, module, name, value):
    grid = Grid.parse("48x96")
    network = randomised(SFNO(ModelConfig(width=8, depth=2), 3, 2, grid))
    x, weights = torch.randn(2, 3, *grid.shape), list(network.parameters())
    wanted = plain_sfno(network, x)
    monkeypatch.setattr(module, name, value)
    fast, plain = (
        [y, *torch.autograd.grad(y.square().sum(), weights)] for y in (network(x), wanted)
    )
    with torch.no_grad():
        for ours, theirs in zip([network(x), *fast], [wanted, *plain], strict=True):
            assert (ours - theirs).norm() < 1e-4 * theirs.norm()


def test_a_large_input_that_is_tiled_equals_its_samples_alone():
    grid = Grid.parse("48x96")
    network = randomised(SFNO(ModelConfig(width=16, depth=1, mlp_ratio=16), 1, 1, grid))
    x = torch.randn(3, 1, *grid.shape)
    alone = torch.cat([network(one[None]) for one in x])
    assert torch.allclose(network(x), alone, atol=1e-3)
    with torch.no_grad():
        assert torch.allclose(network(x), alone, atol=1e-3)


@pytest.mark.parametrize("shape", [(32,), (12, 15), (9, 8, 10)])
@pytest.mark.parametrize("padding", [0, 1])
def test_the_planar_filter_equals_a_padded_fft(shape, padding):
    modes, axes = 3, tuple(range(len(shape)))
    layer = PlanarFilter(4, modes, [padding] * len(shape)).double()
    x = torch.randn(*shape, 2, 4, dtype=torch.float64)
    padded = [n * (1 + padding) for n in shape]
    spectrum = torch.fft.rfftn(x, padded, axes)
    kept = [torch.arange(1 - modes, modes)] * (len(shape) - 1) + [torch.arange(modes)]
    kept = torch.meshgrid(*kept, indexing="ij")
    filtered = torch.zeros_like(spectrum)
    filtered[kept] = spectrum[kept] @ torch.complex(*layer.weight.unbind(-3))
    expected = torch.fft.irfftn(filtered, padded, axes)[tuple(map(slice, shape))]
    assert torch.allclose(layer(x), expected, atol=1e-12)


def smooth(grid):
    phi = torch.tensor(grid.latitude).deg2rad()[:, None]
    lam = torch.tensor(grid.longitude).deg2rad()
    return (phi.sin() + phi.cos() * lam.sin() + phi.cos() ** 2 * (2 * lam).cos()).float()[
        None, None
    ]


def test_the_sfno_computes_the_same_function_on_a_finer_grid():
    coarse, fine = Grid.parse("33x64"), Grid.parse("65x128")
    config = ModelConfig(width=8, depth=2, modes=12, gradients=True)
    network, again = randomised(SFNO(config, 1, 1, coarse)), SFNO(config, 1, 1, fine)
    again.load_state_dict(network.state_dict())
    y = network(smooth(coarse))
    assert (again(smooth(fine))[..., ::2, ::2] - y).norm() < 1e-3 * (y - y.mean()).norm()


def test_the_fno_computes_the_same_function_on_a_finer_grid():
    network = randomised(FNO(ModelConfig(width=8, depth=2, modes=4), 1, 1, (True, True)))
    angle = torch.arange(96) * torch.pi / 48
    x = (angle.sin()[:, None] + (2 * angle).cos())[None, None]
    y = network(x[..., ::3, ::3])
    assert (network(x)[..., ::3, ::3] - y).norm() < 1e-3 * (y - y.mean()).norm()


@pytest.mark.parametrize("arch", ["sfno", "fno"])
def test_bf16_is_near_float32_frozen_or_training(arch):
    grid, config = Grid.parse("24x48"), ModelConfig(width=16, depth=2, knots=4, modes=10)
    network = SFNO(config, 3, 2, grid) if arch == "sfno" else FNO(config, 3, 2, (False, True))
    x = torch.randn(2, 3, *grid.shape)
    y = network(x)
    frozen = freeze(copy.deepcopy(network), torch.bfloat16)(x.bfloat16())
    assert frozen.dtype == torch.bfloat16
    assert (frozen - y).norm() < 0.03 * y.norm()
    weight = network.blocks[0].filter.weight
    exact, rough = (
        torch.autograd.grad(z.float().square().sum(), weight)[0] for z in (y, network(x.bfloat16()))
    )
    assert (rough - exact).norm() < 0.05 * exact.norm()


@pytest.mark.parametrize("native", [False, True])
def test_bf16_is_chosen_only_where_it_is_native(monkeypatch, native):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": native})
    assert (choose_dtype("auto", torch.device("cpu")) == torch.bfloat16) == native
    with pytest.raises(ClimopError, match="float32, bf16"):
        choose_dtype("bfloat16", torch.device("cpu"))
    with pytest.raises(ClimopError, match="no device"):
        choose_device("cuda:99")
