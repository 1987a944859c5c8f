import json
import subprocess
import sys

import pytest
import xarray as xr

from climop.cli import main


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run(line, code=0):
        with pytest.raises(SystemExit) as stop:
            main(line.split())
        out, err = capsys.readouterr()
        assert stop.value.code == code, err
        return json.loads(out) if "--json" in line and not code else err

    return run


def test_from_files_to_a_spectrum(run, waves):
    waves(count=80, grid="19x36").to_netcdf("raw.nc")
    run("ingest raw.nc --grid 12x24 --out data.zarr")
    tiny = "--steps 30 --set model.width=8 --set model.depth=1 --tracking off"
    assert run(f"train --data data.zarr --out model {tiny} --json")["grid"] == "gauss:12x24"
    assert run("ingest raw.nc --model model --out again.zarr --json")["fields"] == ["msl", "t850"]
    assert run("info model --json")["prognostic"] == ["msl", "t850"]
    assert run("rollout --model model --init data.zarr --days 5 --json")["times"] == 20
    run("spectra run.zarr --variable msl --out spectra.nc")
    power, msl = xr.load_dataset("spectra.nc").power, xr.open_zarr("run.zarr").msl.load()
    assert power[0] ** 0.5 == pytest.approx(msl.mean().item(), rel=1e-3)

    for line, message in [
        ("rollout --model model --init data.zarr --days 5 --seed 1", "another seed"),
        ("rollout --model startr", "Did you mean 'starter'"),
        ("rollout --constant co2", "co2=420"),
        ("train --data data.zarr --out model", "--overwrite"),
        ("train --data data.zarr --out new --set model.widht=8", "Did you mean 'width'"),
    ]:
        error = run(line, code=2)
        assert message in error and error.count("\n") == 1


def test_help_loads_no_heavy_library():
    program = (
        "import sys, climop.cli\n"
        "climop.cli.build_app()(['--help'], standalone_mode=False)\n"
        "print('loaded:', [name for name in ('torch', 'xarray', 'numpy') if name in sys.modules])"
    )
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "rollout" in result.stdout and result.stdout.endswith("loaded: []\n")
