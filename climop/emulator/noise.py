"""The random part of a step: Gaussian fields, made from reproducible numbers."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from climop.devices import send
from climop.emulator.domain import Domain
from climop.emulator.plane import Plane
from climop.sphere.matrix_transform import band_slices, basis, expand, project

Draw = Callable[[tuple[int, ...]], Tensor]
"""Given a shape, returns standard normal numbers of shape (batch, *shape)."""


def draws(keys: Sequence[Sequence[int]], device: torch.device) -> Draw:
    """Return a source in which each batch entry's numbers depend on its own key alone."""
    seeds = [np.random.SeedSequence([part % 2**63 for part in key]) for key in keys]
    if device.type == "cuda":
        # NumPy would take longer over a step's noise than the GPU does over the step.
        states = (int(seed.generate_state(1, np.uint64)[0]) for seed in seeds)
        own = [torch.Generator(device).manual_seed(state) for state in states]
        return lambda shape: torch.stack(
            [torch.randn(shape, generator=g, device=device) for g in own]
        )
    generators = [np.random.default_rng(seed) for seed in seeds]

    def draw(shape: tuple[int, ...]) -> Tensor:
        numbers = np.stack([rng.standard_normal(shape, np.float32) for rng in generators])
        return send(numbers, device)

    return draw


def _row_weights(rows: int, like: Tensor) -> Tensor:
    """Return how often each row of coefficients counts: order 0 once, the others twice."""
    weights = like.new_full((rows,), 2.0)
    weights[:1].fill_(1)
    weights[1:2].fill_(0)
    return weights


def _rings(shape: tuple[int, int], degrees: int, device: torch.device) -> Tensor:
    """Give each wave of a region's 2D FFT the "degree" of its ring, the last for the shortest."""
    rows, columns = (torch.fft.fftfreq(points, device=device) for points in shape)
    radius = torch.hypot(rows[:, None], columns)
    return (2 * radius * (degrees - 1)).round().clamp(max=degrees - 1).long()


def _covariance(domain: Domain | Plane, fields: Tensor, degrees: int) -> Tensor:
    """Return the covariance (degree, channel, channel) of the coefficients of sample fields."""
    samples, channels = fields.shape[:2]
    if domain.grid is None:
        waves = torch.fft.fft2(fields, norm="ortho").permute(2, 3, 0, 1)
        ring = _rings(domain.shape, degrees, fields.device)
        rings = (waves[ring == degree].flatten(0, 1) for degree in range(degrees))
        return torch.stack([(one.mH @ one).real / max(len(one), 1) for one in rings])
    analysis = basis(domain.grid, degrees, "analysis", fields.dtype, fields.device)
    moments = []
    for band in project(fields.permute(3, 2, 0, 1).flatten(2), analysis):
        modal = band * _row_weights(len(band), band).sqrt()[:, None, None]
        modal = modal.transpose(0, 1).reshape(band.shape[1], -1, channels)
        moments.append(modal.mT @ modal)
    count = samples * (2 * torch.arange(degrees, device=fields.device) + 1)
    return torch.cat(moments) / count[:, None, None]


def covariance_factor(
    domain: Domain | Plane, fields: Tensor, degrees: int, kept: float = 1.0
) -> Tensor:
    """Return the `factor` with which `random_fields` are like these (sample, channel, ...).

    Only the share `kept` of the covariances between channels is kept.
    """
    covariance = _covariance(domain, fields, degrees)
    covariance = covariance.diagonal(0, 1, 2).diag_embed().lerp(covariance, kept)
    values, vectors = torch.linalg.eigh(covariance)
    return (vectors * values.clamp(min=0).sqrt()[:, None]).mT.contiguous()


def random_fields(domain: Domain | Plane, factor: Tensor, draw: Draw) -> Tensor:
    """Return isotropic fields (batch, channel, latitude, longitude).

    Their coefficients of degree l have the covariance factor[l]ᵀ factor[l] between channels.
    """
    if (grid := domain.grid) is None:
        white = torch.fft.fft2(draw((factor.shape[-1], *domain.shape)))
        mixing = factor[_rings(domain.shape, len(factor), factor.device)].to(white.dtype)
        return torch.fft.ifft2(torch.einsum("biyx,yxio->boyx", white, mixing)).real
    degrees, channels = min(len(factor), grid.max_degree + 1), factor.shape[-1]
    bands = []
    for band in band_slices(degrees):
        white = draw((band.stop - band.start, 2 * band.stop, channels))
        modal = (white @ factor[band]).permute(2, 1, 0, 3).flatten(2)
        bands.append(modal * _row_weights(len(modal), modal).clamp(min=1).rsqrt()[:, None, None])
    nodal = expand(bands, basis(grid, degrees, "synthesis", factor.dtype, factor.device))
    return nodal.unflatten(2, (-1, channels)).permute(2, 3, 1, 0).contiguous()


def scale_factors(degrees: int, channels: int, device: torch.device | None = None) -> Tensor:
    """Return the `factor` of independent fields of unit variance, from planetary to fine."""
    degree = torch.arange(degrees, device=device)[:, None]
    reach = degrees * torch.logspace(0, -1, channels, device=device)
    variance = torch.exp(-((degree / reach) ** 2))
    return torch.diag_embed((4 * np.pi * variance / ((2 * degree + 1) * variance).sum(0)).sqrt())


class ResidualNoise(nn.Module):
    """Noise like the network's one-step errors, which stands for what it cannot predict.

    A network trained on squared error gives the mean of the next state, and loses variance at
    every step. Adding noise with its errors' covariance puts that variance back. The covariance
    is one matrix between fields for each degree, under an envelope in place and season.
    """

    factor: Tensor
    envelope: Tensor
    cycle: Tensor

    def __init__(self, domain: Domain | Plane, degrees: int, channels: int, terms: int) -> None:
        super().__init__()
        self.domain = domain
        self.register_buffer("factor", torch.zeros(degrees, channels, channels))
        self.register_buffer("envelope", torch.zeros(channels, *domain.shape))
        self.register_buffer("cycle", torch.zeros(terms, channels, domain.shape[0], 1))
        self.log_gain = nn.Parameter(torch.zeros(degrees, 1, channels))

    def _amplitude(self, season: Tensor) -> Tensor:
        return self.envelope * torch.tensordot(season, self.cycle, 1).clamp(min=0.1).sqrt()

    def forward(self, season: Tensor, draw: Draw) -> Tensor:
        fields = random_fields(self.domain, self.factor * self.log_gain.exp(), draw)
        return self._amplitude(season) * fields

    @torch.no_grad()
    def fit(self, errors: Tensor, season: Tensor) -> None:
        """Take the covariance from errors (sample, channel, latitude, longitude)."""
        self.envelope = errors.square().mean(0).sqrt()
        zonal = (errors / self.envelope.clamp(min=1e-6)).square().mean(-1, keepdim=True)
        self.cycle = torch.tensordot(torch.linalg.pinv(season, rtol=0.05), zonal, 1)
        even = errors / self._amplitude(season).clamp(min=1e-6)
        self.factor = covariance_factor(self.domain, even, len(self.factor))
