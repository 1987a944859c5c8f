import base64
import io
from html.parser import HTMLParser

import numpy as np
import pytest
import xarray as xr
from PIL import Image

from climop.analysis.climate import climate
from climop.errors import ClimopError
from climop.forecast.rollouts import rollout
from climop.report.page import write_report
from climop.report.sections import drift

HOSTILE = '<script>alert("$x^$")</script>'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(path.read_text("utf-8").partition("</head>")[2])

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.texts += [data.strip()] * bool(data.strip())


def record(name, seed=0, count=30):
    times = np.datetime64("2001-01-01", "s") + np.timedelta64(1, "D") * np.arange(count)
    coords = {"time": times, "latitude": np.linspace(90, -90, 9), "longitude": np.arange(16) * 22.5}
    values = np.random.default_rng(seed).standard_normal((count, 9, 16))
    return xr.DataArray(values, coords, attrs={"units": HOSTILE}).to_dataset(name=name)


def test_the_page_opens_with_the_verdict_and_users_words_stay_text(tmp_path):
    attrs = {"health": "failed", "health_alarms": f"drift: {HOSTILE}", "title": HOSTILE}
    run = (2 * record("<script>")).assign_attrs(attrs, caveats=f"First caveat.\n{HOSTILE}")
    result = write_report(run, tmp_path / "page.html", reference=record("<script>"))
    page = Page(tmp_path / "page.html")
    assert page.texts[:4] == ["Failed its health checks", HOSTILE, f"drift: {HOSTILE}", "2.00"]
    assert {"<script>", "First caveat."} <= set(page.texts)
    assert "script" not in {tag for tag, _ in page.tags}
    assert result["sections"][:5] == ["Maps", "Drift", "Seasons", "Spectra", "Variability"]
    links = [attrs[key] for _, attrs in page.tags for key in ("src", "href") if key in attrs]
    pictures = [link for link in links if not link.startswith("#")]
    assert len(pictures) >= 7
    for picture in pictures:
        content = base64.b64decode(picture.removeprefix("data:image/webp;base64,"), validate=True)
        assert np.asarray(Image.open(io.BytesIO(content))).std() > 5


def test_a_run_finds_its_model_beside_it(waves, fit, tmp_path):
    data = waves(("msl",))
    model = fit(data, tmp_path / "mine", steps=2)
    run = rollout(model, data, days=10, out=tmp_path / "run.zarr")
    result = write_report(tmp_path / "run.zarr", tmp_path / "page.html")
    assert result["compared_with"] == "the training data of mine"
    assert set(run.attrs["caveats"].splitlines()) <= set(Page(tmp_path / "page.html").texts)


def test_a_models_saved_statistics_agree_with_its_training_data(seasonal):
    model, data = seasonal
    # Weather is what is compared, so a warmer year must not count as more of it.
    shifted = data + xr.DataArray(np.where(data["time"].dt.year % 2, 9.0, -9.0), dims="time")
    result = climate(data, ["t850"], reference=model)
    assert result["bias_rms"] < 0.2 * result["amplitude"]
    for name in ("amplitude_ratio", "daily_change_ratio"):
        assert result[name].item() == pytest.approx(1, abs=0.1)
    ratio = climate(shifted, ["t850"], reference=model)["amplitude_ratio"]
    assert ratio.item() == pytest.approx(1, abs=0.1)


def test_a_section_that_cannot_be_made_says_why(tmp_path, monkeypatch):
    def refuse(_):
        raise ClimopError("No such wind.")

    monkeypatch.setattr(drift, "section", refuse)
    write_report(record("a", count=1), tmp_path / "page.html")
    texts = Page(tmp_path / "page.html").texts
    assert texts[0] == "No health checks are recorded"
    assert "Left out. No such wind." in texts


def test_a_failure_leaves_the_old_page(tmp_path):
    out = tmp_path / "page.html"
    out.write_text("old")
    with pytest.raises(ClimopError, match="exists"):
        write_report("no such run", out)
    with pytest.raises(ClimopError, match="reference lacks a"):
        write_report(record("a"), out, reference=record("b"), overwrite=True)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("page.html", "old")]
