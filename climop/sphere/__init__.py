"""Geometry of the sphere: grids, harmonic transforms, regridding and sunlight.

Importing this package loads no torch; the transforms are in `climop.sphere.harmonics`.
"""

from climop.sphere.grid import EARTH_RADIUS, Grid

__all__ = ["EARTH_RADIUS", "Grid"]
