"""Cut a whole ERA5 state down to the one that climop bundles.

Usage: python scripts/make_initial_state.py STATE.nc
"""

import sys

import numpy as np
import torch

from climop.data import assemble, open_dataset, select_field
from climop.emulator.initial import surface_pressure
from climop.forecast.rollouts import DEFAULT_STATE
from climop.sphere import Grid
from climop.sphere.harmonics import harmonics

HEIGHTS = [1000, 925, 850, 700, 600, 500, 250, 50]
NAMES = [f"z{level}" for level in HEIGHTS] + ["q850"]
NAMES += [f"{variable}{level}" for variable in "tuv" for level in (850, 500, 250, 50)]

state = open_dataset(sys.argv[1])
fields = {name: select_field(state, name).load() for name in NAMES}
like = fields["u850"].drop_attrs()
transform = harmonics(Grid.from_coordinates(state.latitude, state.longitude))
wind = (torch.from_numpy(fields[name].values) for name in ("u850", "v850"))
fields["vo850"] = like.copy(data=transform.to_nodal(transform.vorticity_divergence(*wind)[0]))
heights = state["z"].sel(level=HEIGHTS[:3]).transpose("level", ...).values
fields["msl"] = like.copy(data=surface_pressure(heights, np.array(HEIGHTS[:3]), np.zeros(1)))
attrs = {
    "title": "ERA5 on 1959-01-02 at 00 UTC, regridded and cut down",
    "comment": "msl is derived hydrostatically from z, and vo from u and v.",
    "license": "CC-BY 4.0. Contains modified Copernicus Climate Change Service information. "
    "Neither the European Commission nor ECMWF is responsible for its use.",
}
bundled = assemble(fields, attrs)
bundled.to_netcdf(DEFAULT_STATE, encoding={name: {"zlib": True} for name in bundled.data_vars})
