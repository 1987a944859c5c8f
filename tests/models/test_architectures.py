import copy

import numpy as np
import pytest
import torch

import climop
from climop.analysis.networks import to_networkx
from climop.models import ModelConfig, build_network, freeze, plugins
from climop.models.afno import AdaptiveFilter
from climop.models.graph import Links, mesh_points
from climop.sphere import Grid
from climop.sphere.points import local_axes

PLUGIN = """
import torch, climop

def build(inputs, outputs, size=3):
    return torch.nn.Conv2d(inputs, outputs, size, padding="same", padding_mode="circular")

climop.register_architecture("Stencil", build)
"""


def test_the_adaptive_filter_equals_its_formula_in_complex_numbers():
    torch.manual_seed(0)
    layer, x = AdaptiveFilter(16), torch.randn(6, 9, 2, 16)
    torch.nn.init.normal_(layer.bias)
    h = torch.fft.rfft2(torch.layer_norm(x, [16]), dim=(0, 1), norm="ortho")
    for weight, bias, bend in zip(
        (layer.first, layer.second),
        layer.bias,
        (torch.relu, torch.nn.Softshrink(0.01)),
        strict=True,
    ):
        h = h @ torch.block_diag(*torch.complex(*weight.unbind(1)))
        h = torch.complex(
            bend(h.real + bias[:, 0, 0].flatten()), bend(h.imag + bias[:, 0, 1].flatten())
        )
    assert torch.allclose(layer(x), torch.fft.irfft2(h, (6, 9), (0, 1), "ortho"), atol=1e-5)


def test_links_join_the_nearest_nodes_and_equal_a_dense_product():
    sources, targets = mesh_points(50), mesh_points(20)
    links, x = Links(sources, targets, 4, 16), torch.randn(50, 3, 16)
    closeness = local_axes(*targets.T)[0] @ local_axes(*sources.T)[0].T
    nearest = torch.tensor(np.argsort(-closeness, axis=1)[:, :4].copy())
    dense = torch.zeros(20, 8, 50).scatter(
        2, nearest[:, None].expand(-1, 8, -1), links.weights(x.device)
    )
    wanted = torch.einsum("ths,sbhc->tbhc", dense, x.view(50, 3, 8, 2)).flatten(2)
    assert torch.allclose(links(x), wanted, atol=1e-5)


@pytest.mark.parametrize("arch", ["afno", "deeponet", "graph"])
def test_samples_do_not_mix_and_bf16_is_near_float32(arch):
    torch.manual_seed(0)
    config = ModelConfig(arch=arch, width=16, depth=2, nodes=64)
    network, x = (
        build_network(config, 3, 2, (False, True), Grid.parse("13x24")),
        torch.randn(3, 3, 13, 24),
    )
    y = network(x)
    assert torch.allclose(network(x[1:2]), y[1:2], atol=1e-5)
    rough = network(x.bfloat16())
    assert (rough - y).norm() < 0.05 * y.norm()
    frozen = freeze(copy.deepcopy(network), torch.bfloat16)
    assert (frozen(x.bfloat16()) - y).norm() < 0.05 * y.norm()
    rough.float().square().sum().backward()
    assert all(weight.grad.isfinite().all() for weight in network.parameters())


@pytest.mark.parametrize("arch", ["afno", "graph"])
def test_a_network_learns_travelling_waves_and_stays_on_its_grid(waves, fit, arch):
    data = waves()
    model = fit(
        data, steps=120, stages=[{}], **{"model.arch": arch, "model.nodes": 200, "tuning.share": 0}
    )
    assert model.spec.provenance["validation_loss"] < 0.85
    with pytest.raises(climop.ClimopError, match="its own grid"):
        climop.rollout(model, data, grid="24x48")
    if arch == "graph":
        graph = climop.latent_network(model)
        assert to_networkx(graph).number_of_edges() == 200 * 8 and graph.weight.std() > 0.005
        assert graph.climop.plot()[0].get_title().startswith("The mesh")


def test_a_network_of_the_users_trains_and_loads_only_where_it_is_registered(
    waves, fit, tmp_path, monkeypatch
):
    (tmp_path / "mine.py").write_text(PLUGIN)
    monkeypatch.setattr(plugins, "_registered", {})
    monkeypatch.setenv("CLIMOP_PLUGINS", str(tmp_path / "mine.py"))
    settings = {"model.arch": "stencil", "model.options.size": 5, "stages": [{}], "tuning.share": 0}
    model = fit(waves(), tmp_path / "m", steps=150, **settings)
    assert model.network.network.kernel_size == (5, 5)
    assert model.spec.provenance["validation_loss"] < 0.8
    assert climop.rollout(model, waves(), days=1, precision="bf16").msl.notnull().all()
    monkeypatch.setattr(plugins, "_registered", {})
    with pytest.raises(climop.ClimopError, match=r"Unknown architecture 'stencil'.*CLIMOP_PLUGINS"):
        climop.load_model(tmp_path / "m")
