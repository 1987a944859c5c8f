"""MLflow tracking, on a thread of its own so that a slow or dead tracker costs training nothing."""

import logging
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from queue import SimpleQueue
from typing import Any

log = logging.getLogger(__name__)

EXPERIMENT = "climop"
_CLOSING_SECONDS = 30.0


def _flat(values: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    flat: dict[str, str] = {}
    for key, value in values.items():
        nested = isinstance(value, Mapping)
        flat |= _flat(value, f"{prefix}{key}.") if nested else {f"{prefix}{key}": str(value)}
    return flat


def _figure(curves: Mapping[str, Sequence[tuple[int, float]]]) -> Any:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6, 3.5), layout="constrained")
    axes = figure.subplots()
    labels = {"loss": "training (each stage's loss)", "validation": "validation (one-step L2)"}
    for name, points in curves.items():
        axes.plot(*zip(*points, strict=True), ".-", label=labels[name])
    axes.set(xlabel="Step", ylabel="Loss", yscale="log")
    axes.legend()
    return figure


class Tracker:
    """Record one training run. A resumed run, which has the same `key`, adds to its record.

    Parameters
    ----------
    uri
        An MLflow address, or ``off``. By default ``MLFLOW_TRACKING_URI``, or else the SQLite
        file ``mlflow.db`` in `folder`.
    """

    def __init__(
        self, uri: str | None, folder: Path, name: str, key: str, parameters: Mapping[str, Any]
    ) -> None:
        self._jobs: SimpleQueue[Callable[[Any, str], object] | None] = SimpleQueue()
        self._thread = None
        uri = uri or os.environ.get("MLFLOW_TRACKING_URI")
        if uri and uri.lower() == "off":
            return
        os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "10")
        # MLflow's own messages can quote the address, password and all.
        os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "CRITICAL")
        os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
        details = uri, folder.resolve(), name, key, _flat(parameters)
        self._thread = threading.Thread(target=self._serve, args=details, daemon=True)
        self._thread.start()

    def _serve(
        self, uri: str | None, folder: Path, name: str, key: str, parameters: dict[str, str]
    ) -> None:
        try:
            from mlflow import MlflowClient
            from mlflow.entities import Param

            client = MlflowClient(uri or f"sqlite:///{folder / 'mlflow.db'}")
            if known := client.get_experiment_by_name(EXPERIMENT):
                experiment = known.experiment_id
            else:
                artifacts = None if uri else (folder / "mlartifacts").as_uri()
                experiment = client.create_experiment(EXPERIMENT, artifacts)
            earlier = client.search_runs([experiment], f"tags.key = '{key}'")
            run = earlier[0] if earlier else client.create_run(experiment, None, {"key": key}, name)
            client.log_batch(run.info.run_id, params=[Param(*pair) for pair in parameters.items()])
            while job := self._jobs.get():
                job(client, run.info.run_id)
        except Exception as error:
            log.warning("MLflow failed (%s). Training goes on untracked.", type(error).__name__)

    def metric(self, name: str, value: float, step: int) -> None:
        """Add a point to a curve."""
        self._jobs.put(lambda client, run: client.log_metric(run, name, value, step=step))

    def close(self, curves: Mapping[str, Sequence[tuple[int, float]]], finished: bool) -> None:
        """Add the figure of the curves, end the record, and wait a bounded time for the tracker."""
        if self._thread is None:
            return
        if finished:
            self._jobs.put(lambda client, run: client.log_figure(run, _figure(curves), "loss.png"))
        status = "FINISHED" if finished else "KILLED"
        self._jobs.put(lambda client, run: client.set_terminated(run, status))
        self._jobs.put(None)
        self._thread.join(_CLOSING_SECONDS)
        if self._thread.is_alive():
            log.warning("MLflow does not answer, so its record of this run is incomplete.")
