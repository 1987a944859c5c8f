"""SPEEDY at T31 with eight levels, through jcm: the only module that imports JAX.

jcm's own driver keeps every diagnostic of every scheme. This one calls the same physics and
dynamics but keeps only what is written, so the compiler drops the rest, and the restart state is
six arrays.

jcm holds fields as (longitude, latitude from the south); they leave here in climop's order.
"""

import logging
from importlib.resources import files
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import jax_datetime as jdt
import jcm.constants
import numpy as np
from jcm.date import DateData
from jcm.forcing import ForcingData
from jcm.model import Model
from jcm.physics.physics_term import PhysicsTerm
from jcm.physics.speedy.speedy_coords import get_speedy_coords
from jcm.physics.speedy.speedy_terms import speedy_physics
from jcm.physics_interface import PhysicsState, PhysicsTendency, compute_physics_step_gridpoint
from jcm.terrain import TerrainData

from climop.data.variables import GRAVITY
from climop.errors import HealthError
from climop.simulate.gcm.levels import LAPSE_EXPONENT, LAPSE_RATE, Columns

INTERVAL = 6 * 3600  # s between outputs
TIME_STEP = 3600  # s
DRAG_DAYS = 30.0  # as in the Fortran SPEEDY
LEVELS = (850, 500, 250, 50)  # hPa
_SPECTRAL = ("vorticity", "divergence", "temperature_variation", "log_surface_pressure")
_WATER_DENSITY = 1e6  # g m-3, since SPEEDY's rain is in g m-2 s-1
_MEAN_SURFACE_PRESSURE = 98550.0  # Pa, the Earth's
_WIND_LIMIT = 150.0  # m s-1; a meridional wind beyond it is numerical
_FREEZING = 271.46  # K, ERA5's sea-surface temperature under ice

State = dict[str, Any]

log = logging.getLogger(__name__)


class ZonalMeanDrag(PhysicsTerm):
    """Rayleigh friction on the zonal-mean wind of the top level, a stand-in for gravity waves.

    The Fortran SPEEDY has this term and jcm does not. jcm's sponge is no substitute: it damps
    the eddies and spares the mean.
    """

    name: ClassVar[str] = "zonal_mean_drag"
    category: ClassVar[str] = "dissipation"

    def __init__(self, days: float) -> None:
        self.rate = 1 / (days * 86400)

    def __call__(self, state: Any, diagnostics: dict, forcing: Any, terrain: Any) -> tuple:
        drag = jnp.zeros_like(state.u_wind).at[0].set(-self.rate * state.u_wind[0].mean(axis=0))
        return PhysicsTendency.zeros(drag.shape).copy(u_wind=drag), diagnostics


def _from_jcm(field: Any) -> Any:
    return field.T[::-1]


class Speedy:
    """The model, with its own terrain and its climatology of the surface.

    Parameters
    ----------
    time_step : int
        Seconds; it must divide six hours.
    """

    def __init__(self, time_step: int = TIME_STEP) -> None:
        coords = get_speedy_coords(layers=8, spectral_truncation=31)
        folder = files("jcm") / "data/bc/t30/clim"
        self._time_step = time_step
        self._grid = coords.horizontal
        self._sigma = np.asarray(coords.vertical.centers, dtype=float)
        self._climatology = ForcingData.from_file(
            str(folder / "forcing.nc"), coords, align_mode="wrap_year"
        )
        self._model = Model(
            coords=coords,
            terrain=TerrainData.from_file(str(folder / "terrain.nc"), coords),
            physics=speedy_physics(checkpoint_terms=False) + ZonalMeanDrag(DRAG_DAYS),
            time_step=time_step / 60,
        )
        self._rest = self._model.initial_state()
        self._carry = self._model.initial_physics_carry()
        # The dynamics feel the truncated orography, so that is the one that matches `sp`.
        self._zs = jcm.constants.grav * self._grid.to_nodal(self._model.dycore.primitive.orography)
        self._compiled_interval = jax.jit(self._interval)

        self.latitude = np.degrees(np.asarray(self._grid.latitudes, dtype=float))[::-1]
        self.longitude = np.degrees(np.asarray(self._grid.longitudes, dtype=float))
        self.static = {
            "zs": _from_jcm(np.asarray(self._zs)),
            "lsm": _from_jcm(np.asarray(self._model.terrain.fmask)),
        }

    def initial_state(self, seed: int) -> State:
        """A dry standard atmosphere at rest, with 0.1 K of seeded noise.

        jcm's default start is isothermal, which takes months longer to forget, and holds 17 hPa
        too much air, which it never forgets.
        """
        sp = (1 - LAPSE_RATE * np.asarray(self._zs) / GRAVITY / 288.0) ** (1 / LAPSE_EXPONENT)
        sp *= _MEAN_SURFACE_PRESSURE / np.average(sp, weights=self._grid.quadrature_weights)
        t = 288.0 * (self._sigma[:, None, None] * sp / 101325.0) ** LAPSE_EXPONENT
        t = np.maximum(t, 210.0) + np.random.default_rng(seed).normal(0, 0.1, t.shape)
        air = PhysicsState.zeros(t.shape).copy(
            temperature=jnp.asarray(t),
            normalized_surface_pressure=jnp.asarray(sp / jcm.constants.p0),
        )
        state = self._grid.clip_wavenumbers(self._model.initial_state(air))
        return self._pack(state, self._carry)

    def run(
        self, state: State, times: np.ndarray, sst_departures: np.ndarray
    ) -> tuple[State, dict[str, np.ndarray]]:
        """`advance` through `times`, and stack the fields. Ocean fields are NaN on land.

        Should a jet outrun the time step, the stretch is repeated at half the step.

        Raises
        ------
        HealthError
            If that blows up too.
        """
        result = self._try_run(state, times, sst_departures)
        if result is None:
            log.warning("SPEEDY blew up after %s; repeating at half the time step.", times[0])
            careful = Speedy(self._time_step // 2)
            result = careful._try_run(state, times, sst_departures)
        if result is None:
            raise HealthError(
                f"SPEEDY blew up between {times[0]} and {times[-1]}, at half its time step too."
                " Try another --seed or a smaller --sst-offset."
            )
        return result

    def _try_run(
        self, state: State, times: np.ndarray, sst_departures: np.ndarray
    ) -> tuple[State, dict[str, np.ndarray]] | None:
        records = []
        for time, departure in zip(times, sst_departures, strict=True):
            state, fields = self.advance(state, time, departure)
            # A NaN fails the comparison too.
            if not all(np.abs(fields[f"v{level}"]).max() < _WIND_LIMIT for level in LEVELS):
                return None
            records.append(fields)
        stacked = {name: np.stack([record[name] for record in records]) for name in records[0]}
        for name in ("sst", "siconc"):
            stacked[name][:, self.static["lsm"] > 0.5] = np.nan
        return {name: np.asarray(array) for name, array in state.items()}, stacked

    def advance(
        self, state: State, time: np.datetime64, sst_departure: np.ndarray
    ) -> tuple[State, dict[str, np.ndarray]]:
        """Run the six hours that end at `time`.

        `sst_departure` (K; latitude, longitude) is added to the climatology. Returns the new
        state, and the fields at `time` by shorthand name, such as ``z500``.
        """
        day, second = divmod(int(time.astype("datetime64[s]").astype(np.int64)) - INTERVAL, 86400)
        departure = sst_departure[::-1].T.astype(np.float32)
        state, fields = self._compiled_interval(state, np.int32(day), np.int32(second), departure)
        return state, {name: np.asarray(field) for name, field in fields.items()}

    def _pack(self, dynamics: Any, carry: dict) -> State:
        return {name: getattr(dynamics, name) for name in _SPECTRAL} | {
            "specific_humidity": dynamics.tracers["specific_humidity"],
            "land_temperature_anomaly": carry["_land_model"].stl_anom,
        }

    def _unpack(self, state: State) -> tuple[Any, dict]:
        """jcm's state. A fresh carry starts with a shortwave step, which refills its caches."""
        dynamics = self._rest.replace(
            **{name: state[name] for name in _SPECTRAL},
            tracers={"specific_humidity": state["specific_humidity"]},
        )
        land = self._carry["_land_model"].copy(stl_anom=state["land_temperature_anomaly"])
        return dynamics, self._carry | {"_land_model": land}

    def _interval(self, state: State, day: Any, second: Any, departure: Any) -> tuple[State, dict]:
        model, dt = self._model, self._time_step

        def date_at(elapsed: Any) -> Any:
            time = jdt.Datetime(jdt.Timedelta(days=day, seconds=second + elapsed))
            return DateData.set_date(time, dt_seconds=dt)

        # The sun is a daily mean and the surface changes over weeks: once an interval will do.
        forcing = self._climatology.select(date_at(INTERVAL // 2))
        forcing = forcing.copy(sea_surface_temperature=forcing.sea_surface_temperature + departure)

        def step(loop: tuple, _: None) -> tuple[tuple, None]:
            dynamics, carry, rain = loop
            tendency, carry = compute_physics_step_gridpoint(
                model.dycore.to_physics_state(dynamics),
                forcing,
                model.terrain,
                carry,
                physics=model.physics,
                time_step=dt,
            )
            rain += dt * (carry["_convection"].precnv + carry["_condensation"].precls)
            return (model.dycore.step(dynamics, tendency), carry, rain), None

        start = (*self._unpack(state), jnp.zeros_like(departure))
        (dynamics, carry, rain), _ = jax.lax.scan(step, start, length=INTERVAL // dt)
        surface = self._climatology.select(date_at(INTERVAL))
        fields = self._on_pressure_levels(dynamics) | {
            "tp": jnp.maximum(rain, 0) / _WATER_DENSITY,
            "t2m": carry["_surface_flux"].t0,
            # Over ice, the climatology holds the temperature of the ice and not of the water.
            "sst": jnp.maximum(surface.sea_surface_temperature, _FREEZING) + departure,
            "siconc": surface.sice_am,
        }
        return self._pack(dynamics, carry), jax.tree.map(_from_jcm, fields)

    def _on_pressure_levels(self, dynamics: Any) -> dict:
        air = self._model.dycore.to_physics_state(dynamics)
        sp = jcm.constants.p0 * air.normalized_surface_pressure
        columns = Columns(self._sigma, air.temperature, air.geopotential, sp, self._zs)
        fields = {
            "sp": sp,
            "msl": columns.sea_level_pressure(),
            "z1000": columns.geopotential(1000e2),
            # Spectral transport rings below zero in dry air.
            "q850": jnp.maximum(columns.interpolate(air.specific_humidity, 850e2), 0),
            "vo850": columns.interpolate(self._grid.to_nodal(dynamics.vorticity), 850e2),
        }
        for level in LEVELS:
            fields[f"z{level}"] = columns.geopotential(100.0 * level)
            fields[f"t{level}"] = columns.temperature(100.0 * level)
            fields[f"u{level}"] = columns.interpolate(air.u_wind, 100.0 * level)
            fields[f"v{level}"] = columns.interpolate(air.v_wind, 100.0 * level)
        return fields
