"""The variable table: ERA5 short names, their units, and what other archives call them."""

from dataclasses import dataclass
from math import inf
from typing import Literal

GRAVITY = 9.80665
"""Standard gravity in m s-2, with which ECMWF turns height into geopotential."""

PRESSURE_LEVELS = (
    *(1, 2, 3, 5, 7, 10, 20, 30, 50, 70),
    *range(100, 250, 25),
    *range(250, 750, 50),
    *range(750, 1001, 25),
)
"""ERA5's 37 pressure levels, in hPa."""

WEATHERBENCH_LEVELS = (50, 100, 150, 200, 250, 300, 400, 500, 600, 700, 850, 925, 1000)
"""The 13 of them that WeatherBench 2 and ECMWF's open data have."""

PERIOD = "accumulation_seconds"
"""The attribute that says how long a period, ending at its time, a total covers."""


@dataclass(frozen=True)
class Variable:
    """What climop knows of one physical quantity.

    Attributes
    ----------
    name, units, long_name, standard_name
        The ERA5 short name and the CF attributes. Not every quantity has a standard name.
    bounds
        Limits, in `units`, that no state of the atmosphere comes near. They leave room for the
        overshoot of a spectral model, below zero too.
    era5_name
        The name in CDS requests, WeatherBench 2 and ARCO-ERA5, if ERA5 has the quantity.
    aliases
        Lower-case names in GRIB, CMIP, NCEP and ocean products.
    kind
        ``level`` if it lives on pressure levels, ``static`` if it does not change with time.
    accumulated
        Whether a value is a total over the period that ends at its time.
    non_negative
        Whether a negative value is unphysical.
    masked
        Whether it is NaN over land.
    """

    name: str
    units: str
    long_name: str
    standard_name: str
    bounds: tuple[float, float]
    era5_name: str = ""
    aliases: tuple[str, ...] = ()
    kind: Literal["surface", "level", "static"] = "surface"
    accumulated: bool = False
    non_negative: bool = False
    masked: bool = False

    @property
    def attrs(self) -> dict[str, str]:
        """The CF attributes."""
        named = {"standard_name": self.standard_name} if self.standard_name else {}
        return {"units": self.units, "long_name": self.long_name, **named}


_WIND, _NEAR_WIND, _NEAR_TEMPERATURE = (-400.0, 400.0), (-150.0, 150.0), (140.0, 380.0)
_FRACTION, _CONDENSATE, _ENERGY = (-1.0, 2.0), (-0.02, 0.05), (-5e9, 5e9)

# fmt: off
_TABLE = (
    Variable("z", "m2 s-2", "Geopotential", "geopotential", (-3e4, 1e6),
             "geopotential", ("gh", "zg", "hgt"), "level"),
    Variable("t", "K", "Temperature", "air_temperature", (100, 400),
             "temperature", ("ta", "air"), "level"),
    Variable("u", "m s-1", "Eastward wind", "eastward_wind", _WIND,
             "u_component_of_wind", ("ua", "uwnd"), "level"),
    Variable("v", "m s-1", "Northward wind", "northward_wind", _WIND,
             "v_component_of_wind", ("va", "vwnd"), "level"),
    Variable("w", "Pa s-1", "Vertical velocity", "lagrangian_tendency_of_air_pressure", (-100, 100),
             "vertical_velocity", ("wap", "omega"), "level"),
    Variable("q", "kg kg-1", "Specific humidity", "specific_humidity", (-0.02, 0.1),
             "specific_humidity", ("hus", "shum"), "level", non_negative=True),
    Variable("r", "%", "Relative humidity", "relative_humidity", (-100, 300),
             "relative_humidity", ("hur", "rhum"), "level", non_negative=True),
    Variable("vo", "s-1", "Relative vorticity", "atmosphere_relative_vorticity", (-0.02, 0.02),
             "vorticity", (), "level"),
    Variable("d", "s-1", "Divergence", "divergence_of_wind", (-0.02, 0.02),
             "divergence", (), "level"),
    Variable("pv", "K m2 kg-1 s-1", "Potential vorticity", "ertel_potential_vorticity", (-1, 1),
             "potential_vorticity", (), "level"),
    Variable("o3", "kg kg-1", "Ozone mass mixing ratio", "mass_fraction_of_ozone_in_air",
             (-1e-4, 1e-3), "ozone_mass_mixing_ratio", (), "level", non_negative=True),
    Variable("ciwc", "kg kg-1", "Specific cloud ice water content", "", _CONDENSATE,
             "specific_cloud_ice_water_content", (), "level", non_negative=True),
    Variable("clwc", "kg kg-1", "Specific cloud liquid water content", "", _CONDENSATE,
             "specific_cloud_liquid_water_content", (), "level", non_negative=True),
    Variable("msl", "Pa", "Mean sea-level pressure", "air_pressure_at_mean_sea_level", (8e4, 1.2e5),
             "mean_sea_level_pressure", ("psl", "slp", "prmsl", "mslp")),
    Variable("sp", "Pa", "Surface pressure", "surface_air_pressure", (3e4, 1.25e5),
             "surface_pressure", ("ps",)),
    Variable("t2m", "K", "Temperature at 2 m", "air_temperature", _NEAR_TEMPERATURE,
             "2m_temperature", ("2t", "tas")),
    Variable("d2m", "K", "Dew point at 2 m", "dew_point_temperature", _NEAR_TEMPERATURE,
             "2m_dewpoint_temperature", ("2d", "tdps")),
    Variable("skt", "K", "Skin temperature", "surface_temperature", _NEAR_TEMPERATURE,
             "skin_temperature", ("ts",)),
    Variable("u10", "m s-1", "Eastward wind at 10 m", "eastward_wind", _NEAR_WIND,
             "10m_u_component_of_wind", ("10u", "uas")),
    Variable("v10", "m s-1", "Northward wind at 10 m", "northward_wind", _NEAR_WIND,
             "10m_v_component_of_wind", ("10v", "vas")),
    Variable("u100", "m s-1", "Eastward wind at 100 m", "eastward_wind", _NEAR_WIND,
             "100m_u_component_of_wind", ("100u",)),
    Variable("v100", "m s-1", "Northward wind at 100 m", "northward_wind", _NEAR_WIND,
             "100m_v_component_of_wind", ("100v",)),
    Variable("tcc", "1", "Total cloud cover", "cloud_area_fraction", _FRACTION,
             "total_cloud_cover", ("clt",), non_negative=True),
    Variable("tcwv", "kg m-2", "Total column water vapour",
             "atmosphere_mass_content_of_water_vapor", (-50, 250),
             "total_column_water_vapour", ("prw", "pr_wtr"), non_negative=True),
    Variable("swvl1", "m3 m-3", "Soil water in the top layer", "", _FRACTION,
             "volumetric_soil_water_layer_1", non_negative=True),
    Variable("tp", "m", "Total precipitation", "lwe_thickness_of_precipitation_amount", (-0.5, 20),
             "total_precipitation", accumulated=True, non_negative=True),
    Variable("e", "m", "Evaporation, positive downward", "", (-5, 5),
             "evaporation", accumulated=True),
    Variable("tisr", "J m-2", "Incident solar radiation at the top of the atmosphere", "", _ENERGY,
             "toa_incident_solar_radiation", accumulated=True, non_negative=True),
    Variable("ssrd", "J m-2", "Downward solar radiation at the surface", "", _ENERGY,
             "surface_solar_radiation_downwards", accumulated=True, non_negative=True),
    Variable("ttr", "J m-2", "Net thermal radiation at the top of the atmosphere", "", _ENERGY,
             "top_net_thermal_radiation", accumulated=True),
    Variable("sst", "K", "Sea-surface temperature", "sea_surface_temperature", (220, 340),
             "sea_surface_temperature", ("tos", "analysed_sst"), masked=True),
    Variable("siconc", "1", "Sea-ice cover", "sea_ice_area_fraction", _FRACTION,
             "sea_ice_cover", ("ci", "icec"), non_negative=True, masked=True),
    Variable("adt", "m", "Absolute dynamic topography", "sea_surface_height_above_geoid", (-20, 20),
             aliases=("zos",), masked=True),
    Variable("sla", "m", "Sea-level anomaly", "sea_surface_height_above_sea_level", (-20, 20),
             masked=True),
    Variable("ugos", "m s-1", "Eastward geostrophic current",
             "surface_geostrophic_eastward_sea_water_velocity", (-30, 30), masked=True),
    Variable("vgos", "m s-1", "Northward geostrophic current",
             "surface_geostrophic_northward_sea_water_velocity", (-30, 30), masked=True),
    Variable("zs", "m2 s-2", "Surface geopotential", "surface_geopotential", (-2e4, 1e5),
             "geopotential_at_surface", ("orography", "orog"), "static"),
    Variable("lsm", "1", "Land-sea mask", "land_area_fraction", _FRACTION,
             "land_sea_mask", ("sftlf", "land"), "static", non_negative=True),
    Variable("slt", "1", "Soil type", "", (-1, 10), "soil_type", (), "static"),
)
# fmt: on

VARIABLES = {variable.name: variable for variable in _TABLE}
"""The table, by short name."""

_BY_ALIAS = {
    alias: variable
    for variable in _TABLE
    for alias in (variable.name, variable.era5_name, *variable.aliases)
    if alias
}


def find(name: str) -> Variable | None:
    """Return the variable that goes by `name` in any archive and any case, or None."""
    return _BY_ALIAS.get(name.lower())


def describe(name: str) -> Variable:
    """Return the entry for a short name; one outside the table has no units and no bounds."""
    return VARIABLES.get(name) or Variable(name, "", name, "", (-inf, inf))
