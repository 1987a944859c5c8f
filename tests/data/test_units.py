import pytest

from climop.data.units import conversion
from climop.data.variables import VARIABLES


@pytest.mark.parametrize(
    "name, units, value, expected",
    [
        ("msl", "hPa", 1013, 101_300),
        ("t", "degC", 20, 293.15),
        ("sst", "degree_Celsius", -1.8, 271.35),
        ("t2m", "°F", 32, 273.15),
        ("z", "gpm", 5500, 53_936.575),
        ("z", "m^2/s^2", 1, 1),
        ("u", "km/h", 36, 10),
        ("v", "m s⁻¹", 3, 3),
        ("q", "g/kg", 12, 0.012),
        ("r", "1", 0.5, 50),
        ("siconc", "%", 80, 0.8),
        ("tp", "kg m**-2", 6, 0.006),
        ("pv", "PVU", 2, 2e-6),
        ("vo", "1/s", 1e-5, 1e-5),
    ],
)
def test_conversions(name, units, value, expected):
    scale, offset = conversion(units, VARIABLES[name])
    assert value * scale + offset == pytest.approx(expected)


@pytest.mark.parametrize(
    "name, units", [("tp", "mm/day"), ("tisr", "W m-2"), ("w", "m s-1"), ("msl", "K"), ("t", "deg")]
)
def test_other_quantities_do_not_convert(name, units):
    assert conversion(units, VARIABLES[name]) is None
