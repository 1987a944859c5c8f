import shutil
import subprocess

import numpy as np
import pytest
import xarray as xr

import climop
from climop.errors import ClimopError


def cf_faults(path):
    from compliance_checker.runner import CheckSuite

    suite = CheckSuite()
    suite.load_all_available_checkers()
    results, crashes = suite.run_all(suite.load_dataset(str(path)), ["cf:1.10"])["cf:1.10"]
    return [message for result in results if result.weight > 1 for message in result.msgs], crashes


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("options", [{}, {"members": 2}, {"mean": "monthly"}])
def test_netcdf_holds_the_run_and_passes_the_cf_checker(seasonal, tmp_path, options):
    run = climop.rollout(*seasonal, "2002-01-20", 45, out=tmp_path / "run.zarr", **options)
    path = climop.export(tmp_path / "run.zarr", tmp_path / "run.nc")
    plain = xr.load_dataset(path)
    assert np.array_equal(plain.time, run.time)
    assert np.array_equal(plain.t.transpose(*run.t.dims), run.t)
    assert np.array_equal(climop.open_dataset(path).sp, run.sp)
    assert cf_faults(path) == ([], {})


@pytest.mark.skipif(not shutil.which("cdo"), reason="CDO is not installed")
@pytest.mark.parametrize("mean", [None, "monthly"])
def test_cdo_reads_the_dates_and_the_values(seasonal, tmp_path, mean):
    run = climop.rollout(*seasonal, "2002-01-20", 45, members=2, mean=mean)
    path = climop.export(run, tmp_path / "run.nc", member=1)

    def cdo(*arguments):
        return subprocess.run(
            ["cdo", "-s", *arguments, path], capture_output=True, text=True, check=True
        ).stdout

    assert cdo("showdate").split() == run.time.values.astype("M8[D]").astype(str).tolist()
    largest = cdo("outputf,%.3f", "-timmax", "-fldmax", "-selname,t")
    assert float(largest) == pytest.approx(run.t.sel(member=1).max().item(), abs=1e-3)


def test_runs_stack_into_weatherbenchs_layout(seasonal, tmp_path):
    runs = [
        climop.rollout(*seasonal, start, 3, members=2) for start in ("2002-03-01", "2002-01-20")
    ]
    found = xr.open_zarr(
        climop.export(runs, tmp_path / "f.zarr", "weatherbench"), decode_timedelta=True
    )
    assert found.temperature.dims == (
        "time",
        "number",
        "prediction_timedelta",
        "level",
        "longitude",
        "latitude",
    )
    assert found.latitude[0] < found.latitude[-1] and "total_precipitation_24hr" in found
    lead, place = np.timedelta64(2, "D"), {"latitude": runs[0].latitude[2], "longitude": 45}
    assert found.surface_pressure.sel(
        time="2002-03-01", prediction_timedelta=lead, number=1, **place
    ).values == (runs[0].sp.sel(time="2002-03-03", member=1, **place).values)
    with pytest.raises(ClimopError, match="exists"):
        climop.export(runs, tmp_path / "f.zarr", "weatherbench")
    with pytest.raises(ClimopError, match="share their grid, levels, members and leads"):
        climop.export([runs[0], runs[1].isel(time=[0])], tmp_path / "g.zarr", "weatherbench")
