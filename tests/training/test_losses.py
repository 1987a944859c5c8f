import numpy as np
import pytest
import torch

from climop.errors import ClimopError
from climop.sphere import Grid
from climop.sphere.harmonics import harmonics
from climop.training.config import LossWeights
from climop.training.losses import Loss, fair_crps
from climop.training.optimiser import orthogonalise

GRID = Grid.parse("12x24")


def weather(*shape, seed=0):
    field = torch.randn(*shape, 4, 12, 24, generator=torch.Generator().manual_seed(seed))
    return harmonics(GRID).to_nodal(harmonics(GRID).to_modal(field))


def test_losses_weight_by_area_field_and_level(seasonal):
    model, zero = seasonal[0], torch.zeros(1, 1, 4, 12, 24)
    assert model.spec.outputs == ["sp", "t850", "q850", "tp"]
    error = zero.clone()
    error[..., 1, 0, :] = 3

    def loss(name, **weights):
        return Loss(model, LossWeights(**weights))(name, error + 2, zero + 2).item()

    polar = GRID.area[0]
    assert loss("l1") == pytest.approx(3 * polar / 4)
    assert loss("l2") == pytest.approx(9 * polar / 4)
    assert loss("relative_l2") == pytest.approx(3 * polar**0.5 / 2 / 4)
    assert loss("l2", poles=1) == pytest.approx(9 / 12 / 4)
    assert loss("l2", fields={"T": 2}, levels={850: 3}) == pytest.approx(9 * polar * 6 / 11)
    with pytest.raises(ClimopError, match="500 hPa"):
        loss("l2", levels={500: 2})


def test_amse_prefers_the_true_amplitude_where_mse_prefers_a_blur(seasonal):
    loss, target = Loss(seasonal[0], LossWeights()), weather(40, 1)
    forecast = 0.6 * target + 0.8 * weather(40, 1, seed=1)
    assert loss("l2", 0.6 * forecast, target) < loss("l2", forecast, target)
    assert loss("amse", forecast, target) < loss("amse", 0.6 * forecast, target)
    assert loss("amse", 0.5 * target, target).item() == pytest.approx(
        loss("l2", 0.5 * target, target).item(), rel=1e-3
    )


def test_fair_crps_has_the_gaussian_value_with_any_number_of_members():
    generator = torch.Generator().manual_seed(0)
    for members in (2, 5):
        score = fair_crps(torch.randn(100_000, members, generator=generator), torch.zeros(1))
        assert score.mean().item() == pytest.approx((2**0.5 - 1) / np.pi**0.5, abs=0.005)


@pytest.mark.parametrize("spectral", [0, 1])
def test_crps_is_least_at_the_true_spread(seasonal, spectral):
    loss = Loss(seasonal[0], LossWeights(spectral=spectral))
    members, target = weather(30, 2, seed=1), weather(30, 1)
    narrow, right, wide = (loss("crps", size * members, target) for size in (0.7, 1, 1.4))
    assert right < min(narrow, wide)


def test_orthogonalising_keeps_directions_and_evens_out_their_sizes():
    rotation = torch.linalg.qr(torch.randn(2, 9, 4, generator=torch.Generator().manual_seed(0)))[0]
    sizes = rotation.mT @ orthogonalise(rotation * torch.tensor([30, 10, 3, 1.0]))
    assert torch.allclose(sizes, torch.eye(4).expand(2, 4, 4), atol=0.35)
