import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import climop

TINY = {"model": {"width": 8, "depth": 1}, "steps": 10}


@pytest.fixture(autouse=True)
def no_tracker_of_the_users(monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)


def test_a_local_store_gets_parameters_curves_and_a_figure(waves, tmp_path):
    climop.train(waves(count=60), tmp_path / "model", TINY)
    from mlflow import MlflowClient

    client = MlflowClient(f"sqlite:///{tmp_path}/mlflow.db")
    (run,) = client.search_runs([client.get_experiment_by_name("climop").experiment_id])
    assert (run.info.status, run.data.params["model.width"]) == ("FINISHED", "8")
    assert [point.step for point in client.get_metric_history(run.info.run_id, "loss")] == [
        *range(1, 11)
    ]
    assert [file.path for file in client.list_artifacts(run.info.run_id)] == ["loss.png"]


def test_a_broken_server_costs_nothing_and_its_password_stays_secret(
    waves, tmp_path, caplog, capfd
):
    class Refuse(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(403)

    with HTTPServer(("127.0.0.1", 0), Refuse) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        uri = f"http://me:hunter2@127.0.0.1:{server.server_port}"
        model = climop.train(waves(count=60), tmp_path / "model", TINY, tracking=uri)
        server.shutdown()
    assert model.spec.provenance["steps"] == 10
    assert "untracked" in caplog.text
    seen = caplog.text + "".join(capfd.readouterr()) + (tmp_path / "model/model.json").read_text()
    assert "hunter2" not in seen
