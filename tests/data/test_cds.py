"""The real cdsapi and datastores clients, against a stand-in for the CDS."""

import logging
import traceback
from types import SimpleNamespace

import numpy as np
import pytest

from climop.data import ingest, open_dataset
from climop.data.sources import cds_jobs, web
from climop.data.store import Status, Store
from climop.errors import ClimopError

from .samples import assert_holds, hours, total
from .standins import CUT, KEY, problem


def fetch(out, variables=("msl",), start="2020-01-31", end="2020-01-31", **options):
    return ingest("cds", out, list(variables), start=start, end=end, **options)


def interrupt(_):
    raise KeyboardInterrupt


def test_two_months_of_states_totals_and_constants(cds, out):
    fetch(out, ["msl", "z500", "z850", "t850", "tp", "zs", "lsm"], end="2020-02-01")
    ds = open_dataset(out)
    np.testing.assert_array_equal(ds.time, hours("2020-01-31", 8))
    for name, level in [("msl", 0), ("z", 500), ("z", 850), ("t", 850), ("zs", 0), ("lsm", 0)]:
        assert_holds(ds, name, level)
    np.testing.assert_allclose(ds.tp, total("tp", ds.time.values), rtol=1e-5)
    assert "Copernicus" in ds.attrs["attribution"]
    # Four kinds of request for each month, and one for the constants, never two at once.
    assert (len(cds.jobs), cds.most_active) == (9, 1)
    assert all(len(request["month"]) == 1 and "grid" not in request for request in cds.requests)
    assert [path.name for path in out.parent.iterdir()] == [out.name]


def test_dry_run_lists_requests_and_sizes_without_a_connection(out):
    plan = fetch(out, ["msl", "z500"], "2020-01", "2020-02", grid="48x96", dry_run=True)
    assert len(plan["requests"]) == 4 and '"pressure_level": ["500"]' in plan["requests"][1]
    assert plan["download_bytes"] == 240 * 2 * 721 * 1440 * 2
    assert plan["store_bytes"] == 240 * 2 * 48 * 96 * 4
    assert not any(out.parent.iterdir())


@pytest.mark.parametrize("costing", [True, False])
def test_costly_request_is_split_and_never_sent_again(cds, out, costing):
    cds.limit, cds.costing = 5, costing
    fetch(out, start="2020-01-28", end="2020-02-04")
    ds = open_dataset(out)
    assert ds.sizes["time"] == 32
    assert_holds(ds, "msl")
    assert [len(request["day"]) for request in cds.refused] == ([] if costing else [4, 2])


def test_missing_key_says_where_to_get_one(cds, out, tmp_path):
    (tmp_path / ".cdsapirc").unlink()
    with pytest.raises(ClimopError, match=r"No CDS key.*profile.*\.cdsapirc"):
        fetch(out)


@pytest.mark.parametrize("key", ["wrong-secret", "1234:retired-secret"])
def test_bad_key_is_explained_and_never_shown(cds, out, monkeypatch, caplog, capsys, key):
    monkeypatch.setenv("CDSAPI_KEY", key)
    caplog.set_level(logging.DEBUG)
    with pytest.raises(ClimopError, match=r"key.*\.cdsapirc") as caught:
        fetch(out)
    shown = "".join(traceback.format_exception(caught.value)) + caplog.text
    assert "-secret" not in shown + "".join(capsys.readouterr())
    assert not any(out.parent.iterdir())


def test_key_reaches_neither_logs_nor_store_nor_download_host(cds, out, caplog):
    caplog.set_level(logging.DEBUG)
    fetch(out)
    assert KEY not in caplog.text + (out / ".zmetadata").read_text()
    assert [KEY in str(sent) for _, path, sent in cds.seen if "cache" in path] == [False]


def test_licence_is_explained_after_one_request(cds, out):
    cds.licensed = False
    with pytest.raises(ClimopError, match=r"accepted the ERA5 licence.*/licences"):
        fetch(out)
    assert cds.hits("execution").total() == 1


def test_rate_limit_is_waited_out_as_asked(cds, out, monkeypatch):
    pauses = []
    monkeypatch.setattr(web, "time", SimpleNamespace(sleep=pauses.append, monotonic=lambda: 0))
    cds.faults["execution"] = [(*problem(429, "rate limit exceeded"), {"Retry-After": 7})]
    cds.faults["jobs"] = [problem(503, "unavailable")]
    assert fetch(out)["written"] == 4
    assert pauses[0] == 7 and len(cds.jobs) == 1


def test_submission_with_a_lost_reply_is_not_repeated(cds, out):
    cds.faults["execution"] = [CUT]
    with pytest.raises(ClimopError, match="Repeat the command"):
        fetch(out)
    assert len(cds.jobs) == 1


@pytest.mark.parametrize("fate", ["queue full", "vanished"])
def test_rejected_or_vanished_job_is_submitted_again_but_not_for_ever(cds, out, fate):
    cds.fates = [fate] * (cds_jobs.SUBMISSIONS + 1)
    with pytest.raises(ClimopError, match="did not deliver"):
        fetch(out)
    assert len(cds.jobs) == cds_jobs.SUBMISSIONS
    assert fetch(out)["written"] == 4


def test_failed_job_gives_its_reason_and_keeps_earlier_months(cds, out):
    cds.fates = ["successful", "failed"]
    with pytest.raises(ClimopError, match="MARS returned no data"):
        fetch(out, end="2020-02-01")
    assert open_dataset(out).sizes["time"] == 4
    assert fetch(out, end="2020-02-01")["written"] == 4
    assert [request["month"] for request in cds.requests] == [["01"], ["02"], ["02"]]


def test_cut_download_resumes_from_its_last_byte(cds, out, monkeypatch):
    monkeypatch.setattr(web, "_PART_BYTES", 64)
    cds.faults["cache"] = [CUT, CUT]
    fetch(out)
    assert_holds(open_dataset(out), "msl")
    assert ["Range" in sent for _, path, sent in cds.seen if "cache" in path] == [False, True, True]


def test_expired_results_are_asked_for_again(cds, out):
    cds.faults["cache"] = [(404, b"")]
    assert fetch(out)["written"] == 4 and len(cds.jobs) == 2


def test_dropped_dates_stay_incomplete_until_a_later_run(cds, out, caplog):
    cds.last_time = np.datetime64("2020-01-31T06")
    assert fetch(out, end="2020-02-01")["missing"] == 6
    assert "2020-01-31T12:00 to 2020-02-01T18:00" in caplog.text
    cds.last_time = np.datetime64("2021")
    assert fetch(out, end="2020-02-01")["written"] == 6
    assert cds.requests[2]["time"] == ["12:00", "18:00"]
    assert_holds(open_dataset(out), "msl")


def test_preliminary_times_are_fetched_again_and_final_ones_are_not(cds, out):
    cds.last_final = np.datetime64("2020-01-31T06")
    assert fetch(out)["preliminary"] == 2
    cds.last_final = np.datetime64("2021")
    assert fetch(out)["written"] == 2
    assert (Store(out).status == Status.COMPLETE).all()
    assert fetch(out)["written"] == 0 and len(cds.jobs) == 2


@pytest.mark.parametrize("again, jobs", [("msl", 1), ("t2m", 2)])
def test_restart_reattaches_to_its_job_and_dismisses_another(cds, out, monkeypatch, again, jobs):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(cds_jobs, "time", SimpleNamespace(sleep=interrupt))
        fetch(out)
    fetch(out, [again])
    assert_holds(open_dataset(out), again)
    assert (len(cds.jobs), cds.most_active) == (jobs, 1)


def test_offline_gives_up_within_a_minute(out, monkeypatch):
    pauses = []
    clock = SimpleNamespace(sleep=pauses.append, monotonic=lambda: sum(pauses))
    monkeypatch.setattr(web, "time", clock)
    monkeypatch.setattr(web, "FIRST_PAUSE", 1)
    with pytest.raises(ClimopError, match=r"Cannot reach 127\.0\.0\.1"):
        fetch(out)
    assert 0 < sum(pauses) <= web.OFFLINE_SECONDS
    # A host that never answers costs the client's greeting, and one more wait.
    assert web.TIMEOUT[1] + max(web.TIMEOUT[1], web.OFFLINE_SECONDS + web.TIMEOUT[0]) < 60


@pytest.mark.parametrize(
    "options, message",
    [
        ({"variables": ["mls"]}, "Did you mean 'msl'"),
        ({"variables": ["z510"]}, "levels of z"),
        ({"variables": ["lsm"]}, "changes with time"),
        ({"start": None}, "needs --start"),
        ({"step": "90min"}, "multiple"),
        ({"start": "1900", "end": "1901"}, "runs from 1940"),
    ],
)
def test_bad_request_never_reaches_the_service(cds, out, options, message):
    with pytest.raises(ClimopError, match=message):
        fetch(out, **options)
    assert not cds.seen
