"""Convert the units that files state into those of the variable table."""

import re

import numpy as np

from climop.data.variables import GRAVITY, Variable

_PRESSURE = (-1, 1, -2, 0)
_NONE = (0, 0, 0, 0)
# Size in SI, and powers of metre, kilogram, second and kelvin.
_SYMBOLS: dict[str, tuple[float, tuple[int, ...]]] = {
    spelling: unit
    for spellings, unit in {
        "m meter meters metre metres gpm": (1.0, (1, 0, 0, 0)),
        "km": (1e3, (1, 0, 0, 0)),
        "dam": (10.0, (1, 0, 0, 0)),
        "cm": (1e-2, (1, 0, 0, 0)),
        "mm": (1e-3, (1, 0, 0, 0)),
        "kg": (1.0, (0, 1, 0, 0)),
        "g gram grams": (1e-3, (0, 1, 0, 0)),
        "s sec second": (1.0, (0, 0, 1, 0)),
        "h hr hour": (3600.0, (0, 0, 1, 0)),
        "day": (86400.0, (0, 0, 1, 0)),
        "k kelvin kelvins degk deg_k degree_k degrees_k": (1.0, (0, 0, 0, 1)),
        "pa pascal pascals": (1.0, _PRESSURE),
        "hpa hectopascal hectopascals mb mbar millibar millibars": (100.0, _PRESSURE),
        "kpa": (1e3, _PRESSURE),
        "j": (1.0, (2, 1, -2, 0)),
        "kj": (1e3, (2, 1, -2, 0)),
        "w": (1.0, (2, 1, -3, 0)),
        "knot knots kt": (1852 / 3600, (1, 0, -1, 0)),
        "pvu": (1e-6, (2, -1, -1, 1)),
        "fraction dimensionless": (1.0, _NONE),
        "% percent": (0.01, _NONE),
    }.items()
    for spelling in spellings.split()
}
_PHRASES = {"(0 - 1)": "1", "0-1": "1", "~": "1", "ms-1": "m s-1", "m of water equivalent": "m"}
_THERMOMETERS = {
    r"(°|deg(rees?)?[ _]?)?c(elsius)?": (1.0, 273.15),
    r"(°|deg(rees?)?[ _]?)?f(ahrenheit)?": (5 / 9, 459.67 * 5 / 9),
}
# What else measures the same thing: a height for geopotential, a mass of water for its depth.
_EQUIVALENTS = {
    "z": ("m", GRAVITY),
    "zs": ("m", GRAVITY),
    "tp": ("kg m-2", 1e-3),
    "tcwv": ("mm", 1.0),
}


def _parse(text: str) -> tuple[float, tuple[int, ...]] | None:
    text = text.strip().lower()
    text = re.sub(r"\*\*|\^", "", _PHRASES.get(text, text)).translate(str.maketrans("⁻¹²³", "-123"))
    size, powers = 1.0, np.zeros(4, int)
    for position, group in enumerate(text.split("/")):
        for term in re.split(r"[ .*]+", group.strip(" ()")):
            match = re.fullmatch(r"([a-z_%]+)(-?\d)?", term)
            if match and match[1] in _SYMBOLS:
                power = int(match[2] or 1) * (-1 if position else 1)
                size *= _SYMBOLS[match[1]][0] ** power
                powers += power * np.array(_SYMBOLS[match[1]][1])
            elif term != "1":
                return None
    return size, tuple(powers)


def factor(source: str, target: str) -> float | None:
    """Return how many `target` make one `source`, or None if they measure different things."""
    have, want = _parse(source), _parse(target)
    return have[0] / want[0] if have and want and have[1] == want[1] else None


def conversion(units: str, variable: Variable) -> tuple[float, float] | None:
    """Return the scale and offset from `units` to those of `variable`, or None if there is none."""
    if variable.units == "K":
        for spelling, linear in _THERMOMETERS.items():
            if re.fullmatch(spelling, units.strip().lower()):
                return linear
    for target, size in ((variable.units, 1.0), _EQUIVALENTS.get(variable.name, ("", 0.0))):
        if scale := factor(units, target):
            return scale * size, 0.0
    return None
