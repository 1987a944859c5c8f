"""The global means of the prognostic fields, which follow a linear model instead of the network.

A global mean holds a thousandth of a field's variance, so the loss hardly constrains it, and a
network that sees it is free to feed it back until the run drifts or blows up. The network
therefore neither sees nor sets these means. Each one's anomaly g follows

    g(t + step) = persistence * g(t) + response . drivers(t + step) + noise,

fitted by least squares. The drivers are the forcing's area-mean anomalies and the time of day.
"""

import torch
from torch import Tensor, nn

# No mean remembers its past for longer than this.
LONGEST_MEMORY_DAYS = 100
_RIDGE = 1e-3


class GlobalMeans(nn.Module):
    """A stable first-order model of each field's global mean."""

    persistence: Tensor
    response: Tensor

    def __init__(self, fields: int, drivers: int) -> None:
        super().__init__()
        self.register_buffer("persistence", torch.zeros(fields))
        self.register_buffer("response", torch.zeros(drivers, fields))

    def forward(self, means: Tensor, drivers: Tensor) -> Tensor:
        """Advance mean anomalies (batch, field) by a step."""
        return self.persistence * means + drivers @ self.response

    def fit(self, before: Tensor, after: Tensor, drivers: Tensor, step_days: float) -> None:
        """Take the coefficients from pairs of mean anomalies (sample, field)."""
        before, after, drivers = before.double(), after.double(), drivers.double()
        gram = drivers.T @ drivers + _RIDGE * len(drivers) * torch.eye(drivers.shape[1])
        regress = torch.linalg.solve(gram, drivers.T)
        x, y = (means - drivers @ (regress @ means) for means in (before, after))
        slope = ((x * y).sum(0) / x.square().sum(0)).nan_to_num()
        persistence = slope.clamp(0, max(1 - step_days / LONGEST_MEMORY_DAYS, 0))
        self.persistence = persistence.float()
        self.response = (regress @ (after - persistence * before)).float()
