import json
import subprocess
import sys

import numpy as np
import pytest
import xarray as xr

from climop.cli import main
from climop.data import StoreWriter, open_dataset
from climop.report.printing import show


@pytest.fixture
def climop(tmp_path, monkeypatch, capsys):
    """Run a command beside data.nc, in which msl is 3 cos(time) sin(latitude) + 1000."""
    monkeypatch.chdir(tmp_path)
    times = np.datetime64("2001-01-01", "s") + np.timedelta64(1, "D") * np.arange(8)
    coords = {"time": times, "latitude": np.linspace(90, -90, 9), "longitude": np.arange(16) * 22.5}
    values = np.outer(np.cos(np.pi * np.arange(8) / 4), np.sin(np.radians(coords["latitude"])))
    field = xr.DataArray(np.tile(1000 + 3 * values[..., None], 16), coords, attrs={"units": "Pa"})
    field.to_dataset(name="msl").to_netcdf("data.nc")

    def run(command):
        with pytest.raises(SystemExit) as stop:
            main(command.split())
        return stop.value.code, *capsys.readouterr()

    return run


def test_spectra_gives_data_a_figure_and_strict_json(climop, tmp_path):
    code, out, _ = climop("spectra data.nc --variable MSL --out a/s.nc --figure s.svg --json")
    table = json.loads(out, parse_constant=pytest.fail)["spectrum"]
    assert (code, table["wavelength"][0]) == (0, None)
    np.testing.assert_allclose(table["power"][:3], [1e6, 1.5, 0], atol=1e-9)
    power = xr.load_dataset("a/s.nc")["power"]
    assert (power.dims, power.attrs["units"]) == (("degree",), "Pa2")
    assert power[1] == pytest.approx(1.5)
    assert "Wavelength (km)" in (tmp_path / "s.svg").read_text()


def test_files_are_claimed_before_the_work_and_never_half_written(climop, tmp_path):
    (tmp_path / "s.nc").write_text("old")
    for command, message in {
        "spectra missing.nc --out s.nc": "--overwrite",
        "spectra missing.nc --out s.csv": "ends in .nc",
        "spectra missing.nc --figure s.nc/s.png": "Cannot write",
        "spectra data.nc --variable z500 --out s.nc --figure s.png --overwrite": "no field 'z500'",
        "modes --variable msl": "Give DATA",
        "evaluate --run data.nc --data data.nc --members 3": "no hindcast options",
    }.items():
        code, out, err = climop(command)
        assert (code, out, err.count("\n")) == (2, "", 1)
        assert message in err
    assert {path.name for path in tmp_path.iterdir()} == {"data.nc", "s.nc"}
    assert (tmp_path / "s.nc").read_text() == "old"
    assert climop("spectra data.nc --out s.nc --overwrite")[0] == 0
    assert "power" in xr.load_dataset("s.nc")


def test_modes_and_a_runs_climate(climop):
    modes = json.loads(climop("modes data.nc --variable msl --json")[1])["modes"]
    assert modes == {"mode": [1], "variance_fraction": [pytest.approx(1)]}
    code, out, _ = climop("evaluate --run data.nc --data data.nc --out c.nc")
    assert code == 0
    assert ["median", "amplitude", "ratio", "1"] in [line.split() for line in out.splitlines()]
    assert xr.load_dataset("c.nc")["bias_rms"] < 1e-9


def test_the_accessor_and_a_spectrum_load_no_torch(climop):
    script = (
        "import sys, climop, climop.plot.accessor;"
        "print(climop.open_dataset('data.nc').climop.spectrum('msl').power[1].round(6).item(),"
        "{'torch', 'matplotlib', 'cartopy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "1.5 set()\n"


@pytest.fixture
def trajectories(tmp_path):
    """Write plane.zarr: three samples of four times, of which the last sample is incomplete."""
    times = np.datetime64("2001-01-01", "s") + np.timedelta64(1, "D") * np.arange(4)
    coords = {"sample": np.arange(3), "time": times, "y": np.arange(6.0), "x": np.arange(8.0)}
    values = np.random.default_rng(0).random((3, 4, 6, 8), np.float32)
    ds = xr.DataArray(values, coords).to_dataset(name="dye")
    with StoreWriter.create(tmp_path / "plane.zarr", ds) as store:
        store.write(0, {"dye": values[:2]})
    return values[:2]


def test_one_field_of_a_store_of_trajectories(trajectories, tmp_path):
    ds = open_dataset(tmp_path / "plane.zarr", ["dye"])
    assert set(ds.coords) == {"sample", "time", "y", "x"}
    np.testing.assert_array_equal(ds["dye"], trajectories)


def test_planar_data_is_analysed_or_refused_by_name(climop, trajectories):
    spherical = ("eddies", "vortex", "report", "spectra", "modes", "network climate")
    for command in spherical:
        code, _, err = climop(f"{command} plane.zarr")
        assert (code, "planar, along y and x" in err) == (2, True)
    assert "one axis of dates" in climop("ingest plane.zarr --out copy.zarr")[2]
    assert "ranges over 2 samples" in climop("info plane.zarr")[1]
    out = climop("spectra plane.zarr --method fft2 --no-window --reference plane.zarr --json")[1]
    assert json.loads(out)["total"] == pytest.approx(np.mean(trajectories**2))
    assert "effective_resolution" in json.loads(out)


def test_info_knows_a_bundled_model_unless_a_path_has_its_name(climop, tmp_path):
    assert json.loads(climop("info starter --json")[1])["grid"] == "gauss:48x96"
    (tmp_path / "data.nc").rename("starter")
    assert json.loads(climop("info starter --json")[1])["grid"] == "poles:9x16"


def test_a_result_prints_as_lines_or_strict_json(capsys):
    time = np.datetime64("2001-02-03T06", "s")
    result = {"set_sizes": [3, 2], "gaps": [], "mean": 1 / 3, "peak": np.float32("nan"), "at": time}
    show(result, as_json=False)
    lines = ["set sizes  3, 2", "gaps       none", "mean       0.33333"]
    assert capsys.readouterr().out.splitlines()[:3] == lines
    show(result, as_json=True)
    assert json.loads(capsys.readouterr().out) == result | {"peak": None, "at": str(time)}
