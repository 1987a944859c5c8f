"""The series of one hemisphere's vortex, from whichever of wind and height the data has."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import xarray as xr

from climop.analysis.flow import inputs
from climop.analysis.flow.graphs import Columns
from climop.analysis.flow.mesh import Mesh
from climop.analysis.seasons import anomalies
from climop.analysis.vortex.events import DISPLACED_LATITUDE, SPLIT_ASPECT_RATIO, month_of_winter
from climop.analysis.vortex.shape import edge_latitude, moments
from climop.data.variables import GRAVITY
from climop.errors import ClimopError
from climop.progress import progress_bar

JET, CAP, ANNULAR, RIM = 60.0, 65.0, 20.0, 10.0  # degrees of latitude


@dataclass(frozen=True)
class Hemisphere:
    """Fields (member, time, latitude, longitude) at one level, from a pole to `RIM`.

    The south is mirrored, so that its latitudes are positive and its vortex turns as the north's.
    """

    fields: xr.Dataset
    south: bool

    @classmethod
    def of(cls, fields: xr.Dataset, south: bool) -> "Hemisphere | None":
        """Cut out a hemisphere, if the data reaches across its 60°."""
        latitude = fields["latitude"].values * (-1 if south else 1)
        rows = np.flatnonzero(latitude >= RIM)[:: -1 if south else 1]
        if rows.size < 3 or not latitude[rows[-1]] <= JET <= latitude[rows[0]]:
            return None
        return cls(fields.isel(latitude=rows).assign_coords(latitude=latitude[rows]), south)

    @cached_property
    def mesh(self) -> Mesh:
        return Mesh.of(self.fields)

    @property
    def has_shape(self) -> bool:
        """Whether the data shows the whole vortex, and not only its wind at 60°."""
        whole = (
            self.mesh.latitude[0] >= 90 - 1.5 * self.mesh.spacing and self.mesh.latitude[-1] <= 45
        )
        return whole and ("z" in self.fields or "v" in self.fields)

    def _read(self, ds: xr.Dataset, name: str) -> np.ndarray:
        values = inputs.maps(ds[name]).astype(float)
        if not np.isfinite(values).all():
            raise ClimopError(f"{name} has missing values there. Choose another --level or period.")
        return -values if self.south and name in ("v", "pv") else values

    def wind(self, ds: xr.Dataset) -> tuple[np.ndarray, np.ndarray]:
        """Return the wind of a stretch of one member, geostrophic if the data has none."""
        if "v" in ds:
            return self._read(ds, "u"), self._read(ds, "v")
        return self.mesh.geostrophic(self.height(ds))

    def height(self, ds: xr.Dataset) -> np.ndarray:
        """Return the height in metres, from the wind's nonlinear balance if the data has none.

        That is ∇(Φ + K) = -(ζ + f) k × u. The balanced height is zero on the outermost row.
        """
        if "z" in ds:
            return self._read(ds, "z") / GRAVITY
        u, v = self.wind(ds)
        spin = self.mesh.vorticity(u, v) + self.mesh.coriolis
        head = np.stack(
            [self.mesh.integrate(*pair) for pair in zip(spin * v, -spin * u, strict=True)]
        )
        height = (head - (u * u + v * v) / 2) / GRAVITY
        return height - height[:, -1:].mean(axis=-1, keepdims=True)

    def _at_jet(self, profiles: np.ndarray) -> np.ndarray:
        rows = self.mesh.latitude[::-1]
        return profiles @ np.array([np.interp(JET, rows, unit) for unit in np.eye(rows.size)])[::-1]

    def _stretches(self) -> list[xr.Dataset]:
        members = (self.fields.isel(member=i) for i in range(self.fields.sizes["member"]))
        return [stretch for member in members for stretch in inputs.stretches(member)]

    def series(self, edge_height: float | None) -> tuple[Columns, float]:
        """Return the diagnostics (member, time), and the height that bounds the vortex."""
        shape, stretches = (
            (self.fields.sizes["member"], self.fields.sizes["time"]),
            self._stretches(),
        )
        eastward = (self._read(ds, "u") if "u" in ds else self.wind(ds)[0] for ds in stretches)
        wind = np.concatenate([self._at_jet(u.mean(axis=-1)) for u in eastward])
        if not self.has_shape:
            return {"zonal_wind": wind.reshape(shape)}, np.nan
        zonal = np.concatenate([self.height(ds).mean(axis=-1) for ds in stretches]).reshape(
            *shape, -1
        )
        if edge_height is None:
            midwinter = np.isin(
                month_of_winter(self.fields["time"].values, self.south), (1, 2, 3, 4)
            )
            edge_height = float(
                self._at_jet(zonal[:, midwinter] if midwinter.any() else zonal).mean()
            )
        parts = []
        with progress_bar("Measuring the vortex", len(stretches)) as advance:
            for ds in stretches:
                depth = np.maximum(edge_height - self.height(ds), 0)
                parts.append(moments(depth, self.mesh) | {"edge_latitude": self._edges(ds)})
                advance()
        series = {
            name: np.concatenate([p[name] for p in parts]).reshape(shape) for name in parts[0]
        }
        for name in ("centroid_latitude", "edge_latitude"):
            series[name] *= -1 if self.south else 1
        return {"zonal_wind": wind.reshape(shape)} | self._indices(zonal) | series, edge_height

    def most_disturbed(self, series: Columns) -> tuple[int, xr.DataArray]:
        """Return the winter time at which the first member is nearest an event, and its height."""
        shift = (90 - np.abs(series["centroid_latitude"][0])) / (90 - DISPLACED_LATITUDE)
        stretch = (series["aspect_ratio"][0] - 1) / (SPLIT_ASPECT_RATIO - 1)
        in_season = month_of_winter(self.fields["time"].values, self.south) <= 4
        index = int(np.argmax(np.nan_to_num(np.maximum(shift, stretch)) * (in_season + 1e-9)))
        height = self.height(self.fields.isel(member=0, time=[index]))[0].astype(np.float32)
        latitude = self.mesh.latitude * (-1 if self.south else 1)
        return index, xr.DataArray(height, {"latitude": latitude, "longitude": self.mesh.longitude})

    def _edges(self, ds: xr.Dataset) -> np.ndarray:
        u, v = self.wind(ds)
        tracer = (
            self._read(ds, "pv") if "pv" in ds else self.mesh.vorticity(u, v) + self.mesh.coriolis
        )
        pairs = zip(tracer, np.sqrt(u * u + v * v), strict=True)
        return np.array([edge_latitude(*pair, self.mesh) for pair in pairs])

    def _indices(self, zonal: np.ndarray) -> Columns:
        """Return the polar-cap height, its index and the annular mode, from zonal-mean heights."""
        latitude, area = self.mesh.latitude, self.mesh.area[:, 0]
        cap = area * np.clip((latitude - CAP) / np.abs(np.gradient(latitude)) + 0.5, 0, 1)
        cap /= cap.sum()
        if zonal.shape[1] < 3 or np.ptp(zonal @ cap) == 0:
            return {"polar_cap_height": zonal @ cap}
        profiles = xr.DataArray(
            zonal.swapaxes(0, 1)[..., None],
            {"time": self.fields["time"], "latitude": latitude, "longitude": [0.0]},
            ("time", "member", "latitude", "longitude"),
        )
        departure = anomalies(profiles).values[..., 0].swapaxes(0, 1)
        # A warming of the whole hemisphere lifts every height, and is no annular mode.
        contrast = departure - (departure @ area / area.sum())[..., None]
        weighted = (contrast * np.sqrt(area))[..., latitude >= ANNULAR]
        samples = weighted.reshape(-1, weighted.shape[-1])
        mode, index = weighted @ np.linalg.eigh(samples.T @ samples)[1][:, -1], departure @ cap
        mode *= -1 if (mode * (contrast @ cap)).sum() > 0 else 1
        return {
            "polar_cap_height": zonal @ cap,
            "polar_cap_index": index / index.std(),
            "annular_mode": mode / mode.std(),
        }
