import socket

import pytest

from climop.data.sources import cds_jobs, cloud, opendata, web

from .standins import KEY, Bucket, Cds


@pytest.fixture(autouse=True)
def offline(request, monkeypatch, tmp_path_factory):
    """Point every service at a loopback port that refuses, and shorten the waits."""
    if request.module.__name__.endswith("test_live"):
        yield None
        return
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        for variable in (cloud.ROOT_VARIABLE, opendata.ROOT_VARIABLE, "CDSAPI_URL"):
            monkeypatch.setenv(variable, url)
        monkeypatch.setenv("CDSAPI_KEY", KEY)
        monkeypatch.setenv("CDSAPI_RC", str(tmp_path_factory.getbasetemp() / "no.cdsapirc"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(web, "FIRST_PAUSE", 0.001)
        monkeypatch.setattr(cds_jobs, "QUEUE_FULL_SECONDS", 0.001)
        yield url


@pytest.fixture
def out(tmp_path):
    """Where a store goes, in a folder that holds nothing else."""
    (tmp_path / "results").mkdir()
    return tmp_path / "results" / "data.zarr"


@pytest.fixture
def cds(monkeypatch, tmp_path):
    """A stand-in for the CDS, named in a ``.cdsapirc``."""
    with Cds() as server:
        (tmp_path / ".cdsapirc").write_text(f"url: {server.url}/api\nkey: {KEY}\n")
        monkeypatch.setenv("CDSAPI_RC", str(tmp_path / ".cdsapirc"))
        monkeypatch.delenv("CDSAPI_URL")
        monkeypatch.delenv("CDSAPI_KEY")
        yield server


@pytest.fixture
def bucket(monkeypatch, tmp_path):
    """A stand-in for Google Cloud Storage and for ECMWF's open data."""
    with Bucket(tmp_path / "bucket") as server:
        monkeypatch.setenv(cloud.ROOT_VARIABLE, server.url)
        monkeypatch.setenv(opendata.ROOT_VARIABLE, server.url)
        yield server
