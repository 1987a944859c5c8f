import copy
import errno
import json
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import threading
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
import xarray as xr

import climop
from climop.cycle import archive, runner
from climop.cycle.config import Pipeline
from climop.data import StoreWriter
from climop.data.sources import feed, opendata, web
from climop.emulator import save_model
from climop.errors import BusyError, ClimopError, HealthError, LateError
from climop.forecast import writing
from climop.settings import read_yaml
from tests.data.samples import dataset, grib, hours
from tests.data.standins import Bucket

PIPELINES = Path(__file__).parents[2] / "pipelines"
HOUR = np.timedelta64(3600, "s")
FIRST = np.datetime64("2026-07-01T00", "s")


@pytest.fixture(scope="module")
def model(fit, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cycle") / "model"
    fit(dataset(["msl", "t2m"], hours("2026-06-01", 60)), folder, steps=60, step={"history": 1})
    return folder


@pytest.fixture
def pipeline(model, tmp_path):
    (tmp_path / "incoming").mkdir()
    return {
        "model": str(model),
        "source": str(tmp_path / "incoming"),
        "out": str(tmp_path / "out"),
        "rollout": {"days": 2, "members": 2, "every": "1d"},
        "products": {"report": False},
    }


def day(number):
    return FIRST + 24 * HOUR * number


def arrive(pipeline, number, names=("msl", "t2m"), change=lambda ds: ds):
    path = Path(pipeline["source"]) / f"{number}_{names[0]}.nc"
    change(dataset(list(names), hours(day(number), 1))).to_netcdf(path)
    return path


def call(pipeline, number, **settings):
    return climop.run_pipeline(pipeline, settings=settings, now=day(number) + 9 * HOUR)


def read(pipeline, name):
    return json.loads((Path(pipeline["out"]) / name).read_text())


def stamps(folder):
    return {
        p: p.stat().st_mtime_ns
        for p in Path(folder).rglob("*")
        if p.is_file() and p.name != "status.json"
    }


def test_a_cycle_is_published_whole_once_and_scored_later(pipeline, model):
    arrive(pipeline, 0)
    products = {"products": {"spectra": "msl", "netcdf": True}}
    assert call(pipeline, 0, **products)["published"] == ["2026-07-01T00:00"]
    manifest = read(pipeline, "latest/manifest.json")
    assert manifest["files"] == ["run.nc", "run.zarr", "spectrum_msl.nc", "state.zarr"]
    assert manifest["model"]["sha256"] == climop.emulator.describe_model(model)["sha256"]
    assert manifest["trained_on"]["trained"][0] == "2026-06-01T00:00"

    arrive(pipeline, 1)
    assert call(pipeline, 1)["scored"] == ["2026-07-01T00:00"]
    out = Path(pipeline["out"])
    error = xr.open_zarr(out / "2026-07-01T00/run.zarr").msl.isel(time=0).mean("member")
    error = error - xr.open_zarr(out / "latest/state.zarr").msl.isel(time=0)
    expected = np.sqrt(
        (error**2).mean("longitude").values @ climop.load_model(model).spec.domain.grid.area
    )
    scores = xr.load_dataset(out / "scores/2026-07-01T00.nc", decode_timedelta=True)
    assert scores.rmse.sel(field="msl", region="global")[0, 0] == pytest.approx(expected, rel=1e-3)

    before = stamps(out)
    assert call(pipeline, 1)["published"] == []
    assert stamps(out) == before


def test_stale_partial_and_corrupt_states_are_late_and_never_fresh(pipeline):
    arrive(pipeline, 0)
    arrive(pipeline, 4, ["msl"])
    broken = arrive(pipeline, 5)
    broken.write_bytes(broken.read_bytes()[:3000])
    with pytest.raises(LateError):
        call(pipeline, 5, backfill="6d")
    status = read(pipeline, "status.json")
    assert (status["state"], status["exit_code"], status["latest"]) == ("late", 4, None)
    assert broken.name in status["problems"][0]
    assert read(pipeline, "2026-07-01T00/manifest.json")["fresh"] is False
    arrive(pipeline, 4, ["t2m"])
    assert call(pipeline, 5)["latest"] == "2026-07-05T00:00"


def test_an_unhealthy_run_does_not_become_the_latest(pipeline, model, tmp_path):
    broken = copy.deepcopy(climop.load_model(model))
    broken.correction[0, 0] += 1e4
    save_model(broken, tmp_path / "broken")
    arrive(pipeline, 0), arrive(pipeline, 1)
    call(pipeline, 0)
    for _ in range(2):
        with pytest.raises(HealthError):
            call(pipeline, 1, model=str(tmp_path / "broken"))
    assert read(pipeline, "latest/manifest.json")["cycle"] == "2026-07-01T00:00"
    assert read(pipeline, "2026-07-02T00/manifest.json")["health"] == "failed"
    assert read(pipeline, "status.json")["state"] == "unhealthy"


def test_retention_is_opt_in_and_deletes_only_its_own_files(pipeline):
    out = Path(pipeline["out"])
    for number in (0, 1, 9):
        arrive(pipeline, number)
        call(pipeline, number)
    (out / "2026-07-01T00/notes.txt").write_text("mine")
    shutil.copytree(out / "2026-07-02T00", out / "my copy")
    assert call(pipeline, 9, keep="3d")["deleted"] == ["2026-07-01T00:00", "2026-07-02T00:00"]
    assert [path.name for path in (out / "2026-07-01T00").iterdir()] == ["notes.txt"]
    assert not (out / "2026-07-02T00").exists() and (out / "my copy/run.zarr").exists()
    with pytest.raises(LateError):
        call(pipeline, 30, keep="3d")
    assert (out / "latest/run.zarr").exists()


def release(bucket, time, corrupt=False):
    messages, lines, offset = {"msl": grib("msl", time, 0, 2), "2t": grib("t2m", time, 0, 2)}, [], 0
    for param, message in messages.items():
        lines.append(
            json.dumps(
                {"param": param, "levtype": "sfc", "_offset": offset, "_length": len(message)}
            )
        )
        offset += len(message)
    name = bucket.folder / time.item().strftime("%Y%m%d/%Hz/ifs/0p25/oper/%Y%m%d%H0000-0h-oper-fc")
    name.parent.mkdir(parents=True, exist_ok=True)
    name.with_suffix(".index").write_text("\n".join(lines))
    content = b"".join(messages.values())
    name.with_suffix(".grib2").write_bytes(
        content[:200] + bytes(len(content) - 200) if corrupt else content
    )


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_thirty_troubled_cycles_publish_each_possible_forecast_once(
    pipeline, model, tmp_path, monkeypatch
):
    pipeline |= {"source": "opendata", "backfill": "3d", "max_age": "20h"}
    pipeline["products"]["scores"] = False
    monkeypatch.setattr(web, "FIRST_PAUSE", 0.001)
    monkeypatch.setattr(web, "BUSY_SECONDS", 0.05)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    threads, published, publish = torch.get_num_threads(), [], archive.Archive.publish
    torch.set_num_threads(1)  # thread pools do not survive a fork
    monkeypatch.setattr(
        archive.Archive, "publish", lambda s, w, t, m: publish(s, w, t, m) or published.append(t)
    )

    def attempt(number):
        for module in (feed, opendata):
            monkeypatch.setattr(module, "now", lambda: day(number) + 9 * HOUR)
        try:
            return climop.run_pipeline(pipeline)["exit_code"]
        except (ClimopError, OSError) as error:
            return getattr(error, "exit_code", 2)

    def crash(number, owner, name):
        def child():
            web._session.cache_clear()
            setattr(owner, name, lambda *_, **__: os.kill(os.getpid(), signal.SIGKILL))
            attempt(number)

        process = multiprocessing.get_context("fork").Process(target=child)
        process.start(), process.join(60)
        assert process.exitcode == -signal.SIGKILL

    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    troubles = dict(
        zip(
            range(2, 30, 2),
            ["late", "corrupt", "server", "disk", "crash", "twice", "never"] * 2,
            strict=True,
        )
    )
    with Bucket(tmp_path / "bucket") as bucket:
        monkeypatch.setenv(opendata.ROOT_VARIABLE, bucket.url)
        for number in range(30):
            trouble = troubles.get(number)
            if trouble not in ("late", "never"):
                release(bucket, day(number), corrupt=trouble == "corrupt")
            if trouble == "server":
                bucket.faults[".grib2"] = [(503, b"")] * 1000
            if trouble in ("late", "never", "corrupt", "server"):
                assert attempt(number) == LateError.exit_code
                assert read(pipeline, "latest/manifest.json")["cycle"] == f"{day(number - 1)}"[:16]
                bucket.faults.clear()
                if trouble != "never":
                    release(bucket, day(number))  # for tomorrow's backfill
                continue
            if trouble == "disk":
                with monkeypatch.context() as patch:
                    patch.setattr(
                        *((StoreWriter, "write") if number < 15 else (archive, "write_json")), full
                    )
                    assert attempt(number) == ClimopError.exit_code
            if trouble == "crash":
                crash(number, StoreWriter, "write")
                crash(number, writing, "save_restart")
                crash(number, archive, "write_json")
            if trouble == "twice":
                codes, make = [], runner.make_products

                def overlapped(*arguments, number=number, codes=codes, make=make):
                    second = threading.Thread(target=lambda: codes.append(attempt(number)))
                    second.start(), second.join()
                    return make(*arguments)

                with monkeypatch.context() as patch:
                    patch.setattr(runner, "make_products", overlapped)
                    assert attempt(number) == 0
                assert set(codes) == {BusyError.exit_code}
            assert attempt(number) == 0
            assert read(pipeline, "latest/manifest.json")["cycle"] == f"{day(number)}"[:16]
    torch.set_num_threads(threads)

    possible = [day(number) for number in range(30) if troubles.get(number) != "never"]
    assert Counter(published) == Counter(possible)
    results = archive.Archive(Path(pipeline["out"]))
    assert list(results.cycles()) == possible
    for time in possible:
        expected = climop.rollout(
            model, dataset(["msl", "t2m"], hours(time, 1)), **pipeline["rollout"]
        )
        run = climop.open_dataset(results.folder(time) / "run.zarr")
        assert np.array_equal(run.time, expected.time)
        np.testing.assert_allclose(run.msl, expected.msl, atol=20)


@pytest.mark.parametrize("path", sorted(PIPELINES.glob("*.yaml")), ids=lambda path: path.name)
def test_the_pipelines_are_valid_and_publish_outside_their_own_folder(path):
    assert "forecasts" in Path(Pipeline.check(read_yaml(path)).located(PIPELINES).out).parts


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"bakfill": "2d"}, "Did you mean 'backfill'"),
        ({"every": "often"}, "every: .*not a positive duration"),
        ({"keep": "1d", "backfill": "5d"}, "keep must be at least"),
        ({"backfill": "99999d"}, "2000 cycles"),
        ({"source": "opendta"}, "no folder .*opendta"),
        ({"products.spectra": "z500"}, "no field 'z500'"),
    ],
)
def test_a_bad_pipeline_is_a_mistake_and_not_late_data(pipeline, change, message):
    with pytest.raises(ClimopError, match=message) as caught:
        call(pipeline, 0, **change)
    assert caught.value.exit_code == 2


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_systemd_accepts_the_units():
    units = [f"{PIPELINES}/climop-forecast@daily.{kind}" for kind in ("service", "timer")]
    result = subprocess.run(["systemd-analyze", "verify", *units], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")


def test_the_offline_pipeline_runs_as_it_stands(tmp_path):
    (tmp_path / "pipelines").mkdir()
    status = climop.run_pipeline(shutil.copy(PIPELINES / "offline.yaml", tmp_path / "pipelines"))
    assert (status["state"], status["latest"]) == ("ok", "1959-01-02T00:00")
    manifest = json.loads((tmp_path / "forecasts/offline/latest/manifest.json").read_text())
    assert {"report.html", "run.nc", "spectrum_z500.nc", "vortex.nc"} < set(manifest["files"])
    assert "simplified simulation" in manifest["model"]["caveats"][0]


def test_the_training_pipeline_ingests_trains_and_scores(waves, tmp_path):
    waves(count=200).to_netcdf(tmp_path / "raw.nc")
    (tmp_path / "tiny.yaml").write_text("model: {width: 8, depth: 1}\nsteps: 5\n")
    settings = {"SOURCE": tmp_path / "raw.nc", "RECIPE": tmp_path / "tiny.yaml", "GRID": "8x16"}
    settings |= {"VARIABLES": "msl", "CLIMOP": Path(sys.executable).with_name("climop")}
    environment = os.environ | settings | {"MLFLOW_TRACKING_URI": "off"}
    subprocess.run([PIPELINES / "train.sh", tmp_path], env=environment, check=True)
    assert "persistence" in xr.load_dataset(tmp_path / "scores.nc", decode_timedelta=True).model
