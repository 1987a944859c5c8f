import numpy as np
import pytest
import torch

from climop.data import select_field
from climop.forecast.health import Health
from climop.sphere.harmonics import harmonics


@pytest.fixture(scope="module")
def year(seasonal, waves):
    """A year of the simulation that the model never saw: its times, climatology and anomalies."""
    model = seasonal[0]
    data = waves(("sp", "t850", "q850", "tp"), count=365, hours=24, seed=5, start="2010-03-01")
    values = torch.from_numpy(np.stack([select_field(data, n) for n in model.spec.outputs], 1))
    normal = model.normal(data.time.values)
    return data.time.values, normal, values - normal


def filtered(anomaly, model, gain):
    transform = harmonics(model.spec.domain.grid)
    return transform.to_nodal(transform.to_modal(anomaly) * gain(torch.arange(12))[:, None])


def ramp(model):
    return torch.linspace(0, 3, 365).view(-1, 1, 1, 1) * model.statistic(
        "anomaly", "prognostic", "diagnostic"
    )


COPIES = {
    "true": (lambda m, n, a: n + a, None),
    "frozen": (lambda m, n, a: n + a[:1], "24-hour change"),
    "half": (lambda m, n, a: n + a / 2, "amplitude"),
    "smoothed": (lambda m, n, a: n + filtered(a, m, lambda d: d < 5), "small scales"),
    "piled up": (lambda m, n, a: n + filtered(a, m, lambda d: 0.1 + 4 * (d > 9)), "small scales"),
    "seasonless": (lambda m, n, a: n.mean(0) + a, "seasons"),
    "drifting": (lambda m, n, a: n + a + ramp(m), "drift"),
}


@pytest.mark.parametrize("name", COPIES)
def test_checks_are_silent_on_a_true_year_and_name_the_fault_of_a_spoilt_one(seasonal, year, name):
    (spoil, alarm), (times, normal, anomaly) = COPIES[name], year
    health = Health(seasonal[0])
    for time, outputs in zip(times, spoil(seasonal[0], normal, anomaly), strict=True):
        health.watch(outputs[None], time)
    assert alarm in health.alarms if alarm else not health.alarms
    assert health.verdict()["health"] == ("failed" if alarm else "passed")
    assert "seasons" in health.verdict()["health_checks"]
