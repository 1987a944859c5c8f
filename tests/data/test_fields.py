import subprocess
import sys

import numpy as np
import pytest

from climop.data import assemble, field_names, join_field, open_dataset, select_field, split_field
from climop.errors import ClimopError

from .samples import assert_holds, dataset, hours


@pytest.mark.parametrize(
    "name, variable, level",
    [
        ("z500", "z", 500),
        ("t2", "t", 2),
        ("t0.1", "t", 0.1),
        ("t2m", "t2m", None),
        ("co2", "co2", None),
        ("u10", "u10", None),
        ("u_10hPa", "u", 10),
        ("u_100hPa", "u", 100),
        ("o3_50hPa", "o3", 50),
        ("psi_500hPa", "psi", 500),
    ],
)
def test_names_split_and_join(name, variable, level):
    assert split_field(name) == (variable, level) and join_field(variable, level) == name


@pytest.mark.parametrize("lazy", [False, True])
def test_assemble_inverts_select_field_and_marks_absent_levels(lazy):
    ds = dataset(["z", "t", "msl"], hours("2020", 3), (500, 850))
    ds = open_dataset(ds) if lazy else ds
    joined = assemble({name: select_field(ds, name) for name in ("z850", "z500", "t850", "msl")})
    assert field_names(joined) == ["z500", "z850", "t850", "msl"]
    assert field_names(open_dataset(joined)) == field_names(joined)
    assert joined.t.sel(level=500).isnull().all() and joined.z.standard_name == "geopotential"
    for name, level in [("z", 500), ("z", 850), ("t", 850), ("msl", 0)]:
        assert_holds(joined, name, level)
    with pytest.raises(ClimopError, match="no field 't500'"):
        select_field(joined, "t500")


def test_selection_forgives_spelling_and_suggests():
    ds = dataset(["z", "msl"], hours("2020", 1), (500, 850))
    for spelling in ("Z500", "z_500", "geopotential500hPa"):
        np.testing.assert_array_equal(select_field(ds, spelling), ds.z.sel(level=500))
    with pytest.raises(ClimopError, match="Did you mean 'msl'"):
        select_field(ds, "msll")
    with pytest.raises(ClimopError, match="z500, z850"):
        select_field(ds, "z")


def test_importing_loads_no_heavy_library():
    heavy = "{'torch', 'dask', 'zarr', 'eccodes', 'cdsapi', 'requests'}"
    code = f"import sys, climop.data; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
