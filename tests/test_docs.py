"""The docs' commands run as written, on small stand-ins, with only their sizes cut down."""

import glob
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import typer
import xarray as xr

import climop
from climop.cli import build_app, main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SMALLER = {"--days": "1", "--members": "2", "--samples": "4", "--grid": "12x24"}
ADDED = {
    "train": "--steps 2 --tracking off --set tuning.share=0 --set tuning.candidates=1",
    "simulate burgers": "--samples 4",
    "simulate shallow-water": "--days 1",
    "forecast": "--set rollout.days=0.5 --set rollout.members=2 --set products.report=false",
    "evaluate --model model": "--days 0.5",
    "evaluate --model tuned": "--start 2026-02-01 --starts 2",
    "modes --model": "--count 2 small.zarr",
    "assimilate": "--iterations 2",
}
# These reach a service or take minutes to compile. Their own tests run them on stand-ins.
PARSED_ONLY = (
    "ingest wb2",
    "ingest cds",
    "ingest opendata",
    "simulate gcm",
    "forecast pipelines/daily",
)


def commands(page):
    text = page.read_text().replace("\\\n", " ")
    lines = re.findall(r"(?m)^(?:    )?(?:scripts/|torchrun .* -m )?climop ([a-z]+ .*)$", text)
    known = typer.main.get_command(build_app()).commands
    return [shlex.split(line, comments=True) for line in lines if line.split()[0] in known]


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory, fit, waves):
    """Simulated files under the names that the docs use."""
    folder = tmp_path_factory.mktemp("stand-ins")
    run = climop.rollout(days=16).drop_attrs(deep=False)
    run = run.assign_coords(
        time=np.datetime64("2026-01-29", "s") + (run.time.values - run.time.values[0])
    )
    run = run.assign(
        msl=(1e5 + run.z.sel(level=1000, drop=True)).drop_attrs().assign_attrs(units="Pa")
    )
    climop.ingest(run, folder / "era5.zarr", grid="24x48")
    era5 = climop.open_dataset(folder / "era5.zarr")
    climop.ingest(run.isel(time=slice(8)), folder / "small.zarr", grid="12x24")
    for name in ("downloads", "era5"):
        (folder / name).mkdir()
        era5[["msl"]].assign(vo850=(era5.msl * 1e-10).assign_attrs(units="s-1")).to_netcdf(
            folder / name / "a.nc"
        )
    fit(era5, folder / "model", steps=4, **{"tuning.share": 0, "data.validation": 0.3})
    for name in ("sfno", "fno"):
        shutil.copytree(folder / "model", folder / name)
    climop.rollout(init=era5, days=2, out=folder / "run.zarr")
    shutil.copytree(folder / "run.zarr", folder / "forecasts/daily/2026-02-14T00/run.zarr")
    waves(["sst"], count=400, hours=120, grid="24x48").to_netcdf(folder / "sst.nc")
    days, y, x = np.ogrid[:12, 40:34:-0.25, 10:16:0.25]
    bumps = 0.2 * np.sin(2 * y + 0.1 * days) * np.cos(2 * x + 0.2 * days)
    axes = {
        "time": np.datetime64("2005-05-22") + days.ravel().astype(int),
        "latitude": y.ravel(),
        "longitude": x.ravel(),
    }
    xr.DataArray(bumps, axes, name="adt").to_netcdf(folder / "adt.nc")
    table = re.search(r"    time,latitude.*\n.*\n.*\n", (ROOT / "docs/inverse.md").read_text())[0]
    (folder / "observations.csv").write_text(table)
    for name in ("configs", "pipelines"):
        shutil.copytree(ROOT / name, folder / name)
    return folder


@pytest.mark.parametrize("page", [p for p in PAGES if commands(p)], ids=lambda page: page.stem)
def test_a_pages_commands_run(page, stand_ins, tmp_path, monkeypatch, capsys):
    shutil.copytree(stand_ins, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    for words in commands(page):
        line = " ".join(words)
        if line.startswith(PARSED_ONLY):
            command = typer.main.get_command(build_app())
            while hasattr(command, "commands"):
                command, words = command.commands[words[0]], words[1:]
            command.make_context("climop", words)
            continue
        words = [SMALLER.get(flag, word) for flag, word in zip(["", *words], words, strict=False)]
        if words[0] in ("ingest", "export"):
            words = [path for word in words for path in ("*" in word and glob.glob(word)) or [word]]  # noqa: PTH207
        words += next((more.split() for start, more in ADDED.items() if line.startswith(start)), [])
        # Examples are independent, so an earlier one's result is cleared away.
        out = (
            words[words.index("--out") + 1]
            if "--out" in words
            else "run.zarr" * (words[0] == "rollout")
        )
        if out:
            shutil.rmtree(out, ignore_errors=True)
        with pytest.raises(SystemExit) as stop:
            main(words)
        assert not stop.value.code, (line, capsys.readouterr().err)
        assert not out or Path(out).exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_pages_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        headings = re.findall(r"(?m)^#+ (.*)", path.read_text()) if anchor else []
        assert not anchor or anchor in [h.lower().replace(" ", "-") for h in headings]


def test_the_reference_has_every_command_and_function():
    names = [*typer.main.get_command(build_app()).commands, *climop.__all__]
    assert [n for n in names if f"`{n}`" not in (ROOT / "docs/reference.md").read_text()] == []
