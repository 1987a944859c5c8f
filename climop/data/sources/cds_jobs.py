"""Jobs at the Climate Data Store: one at a time, and remembered on disk across restarts."""

import hashlib
import json
import logging
import time
import warnings
from collections import defaultdict
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import cdsapi
import numpy as np
import requests
from ecmwf.datastores.processing import ProcessingFailedError

from climop.data.sources import web
from climop.data.store.chunks import replace_file, to_json
from climop.data.store.guards import check_space
from climop.errors import ClimopError

log = logging.getLogger(__name__)
T = TypeVar("T")

QUEUE_FULL_SECONDS = 600.0
"""The pause after a job is rejected because the queue is full."""

SUBMISSIONS = 4
"""How often a request is submitted when its job is rejected for that reason, or vanishes."""

_COSTLY = "cost limits exceeded"
_KEY_CURE = (
    "Copy your token from https://cds.climate.copernicus.eu/profile into ~/.cdsapirc, as the lines "
    "'url: https://cds.climate.copernicus.eu/api' and 'key: TOKEN'. The sources wb2 and arco need "
    "no account."
)


@dataclass(frozen=True)
class Request:
    """Some variables at every combination of some levels, days and hours of one month."""

    variables: list[str]
    levels: list[int]
    month: str
    days: list[int]
    hours: list[int]

    @property
    def dataset(self) -> str:
        return f"reanalysis-era5-{'pressure' if self.levels else 'single'}-levels"

    @property
    def times(self) -> np.ndarray:
        hours = np.add.outer(24 * (np.array(self.days) - 1), self.hours).ravel()
        return np.datetime64(self.month, "s") + 3600 * hours

    @property
    def cost(self) -> int:
        """The number of maps, by which the CDS limits a request."""
        return len(self.variables) * max(len(self.levels), 1) * len(self.days) * len(self.hours)

    @property
    def body(self) -> dict[str, Any]:
        """The request as cdsapi takes it. The CDS's own regridding is not conservative."""
        levels = {"pressure_level": [str(level) for level in self.levels]} if self.levels else {}
        return {
            "product_type": ["reanalysis"],
            "variable": self.variables,
            **levels,
            "year": [self.month[:4]],
            "month": [self.month[5:]],
            "day": [f"{day:02}" for day in self.days],
            "time": [f"{hour:02}:00" for hour in self.hours],
            "data_format": "grib",
            "download_format": "unarchived",
        }

    def halves(self) -> list["Request"]:
        """Split by days, or a single day by hours."""
        axis = "days" if len(self.days) > 1 else "hours"
        labels = getattr(self, axis)
        if len(labels) == 1:
            raise ClimopError("The CDS finds even one time too costly. Ask for fewer --variables.")
        middle = len(labels) // 2
        return [replace(self, **{axis: part}) for part in (labels[:middle], labels[middle:])]


class _Refusal(Exception):
    """A reply of the CDS in the 400s, as its status and its words."""

    def __init__(self, status: int | None, words: str) -> None:
        self.status, self.words = status, words


class Jobs:
    """Fetches requests into a folder, in which each has a note of its job and then its data."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        # The CDS may close an account that keeps asking for too much, so a refusal is a lesson.
        self._too_costly: dict[str, float] = defaultdict(lambda: np.inf)

    def held(self) -> list[Request]:
        """Return the requests that were submitted or downloaded, by this run or an earlier one."""
        notes = sorted(self.folder.glob("*.json"))
        return [Request(**json.loads(note.read_bytes())["request"]) for note in notes]

    def path(self, request: Request) -> Path:
        """Return where the data of a request lies once it is whole."""
        return self.folder / f"{hashlib.sha256(repr(request).encode()).hexdigest()[:16]}.grib"

    def forget(self, request: Request) -> None:
        """Delete what is held of a request, and dismiss its job if that is unfinished."""
        path = self.path(request)
        if not path.exists() and (job := self._noted_job(request)):
            try:
                self._ask(lambda: self._client.get_remote(job).delete())
            except _Refusal:
                log.info("The CDS no longer has the job %s.", job)
        for suffix in (".json", ".part", ".grib"):
            path.with_suffix(suffix).unlink(missing_ok=True)

    def fetch(self, request: Request) -> None:
        """Download a request, in as many parts as its cost demands, unless it is too recent."""
        for attempt in range(1, SUBMISSIONS + 1):
            try:
                if not self.path(request).exists():
                    self._collect(request, self._noted_job(request) or self._submit(request))
                return
            except _Refusal as refusal:
                submitted, words = self._noted_job(request) is not None, refusal.words
                if refusal.status == 401 or "permission denied" in words.lower():
                    raise ClimopError(f"The CDS does not accept your key. {_KEY_CURE}") from None
                for suffix in (".json", ".part"):
                    self.path(request).with_suffix(suffix).unlink(missing_ok=True)
                if _COSTLY in words.lower():
                    least = min(request.cost, self._too_costly[request.dataset])
                    self._too_costly[request.dataset] = least
                    for half in request.halves():
                        self.fetch(half)
                    return
                if "available yet" in words:
                    log.warning("The CDS has none of %s yet.", request.month)
                    return
                queue_full = "queued requests for this dataset" in words
                vanished = submitted and refusal.status in (403, 404, 410)
                if not (queue_full or vanished) or attempt == SUBMISSIONS:
                    raise _explain(request, refusal, submitted) from None
                pause = QUEUE_FULL_SECONDS if queue_full else 0
                log.warning("The CDS lost or put off a job (%s). Again in %g s.", words, pause)
                time.sleep(pause)

    @cached_property
    def _client(self) -> Any:
        try:
            url, key, _ = cdsapi.api.get_url_key_verify(None, None, None)
        except Exception:  # cdsapi raises nothing narrower.
            raise ClimopError(f"No CDS key was found. {_KEY_CURE}") from None
        if not url.startswith(("https://", "http://")):
            raise ClimopError(f"The CDS's url must begin with https://. {_KEY_CURE}")
        if ":" in key or not (key.isascii() and key.isprintable() and key.strip()):
            raise ClimopError(f"Your CDS key is not a token of the present CDS. {_KEY_CURE}")
        with warnings.catch_warnings():
            # Its greeting only warns if it fails; the first real request gives the verdict.
            warnings.simplefilter("ignore")
            return cdsapi.Client(
                quiet=True,
                timeout=web.TIMEOUT,
                retry_max=1,
                wait_until_complete=False,
                delete=False,
                debug_callback=lambda *_: None,
            ).client

    def _ask(self, call: Callable[[], T], repeatable: bool = True) -> T:
        client = self._client
        try:
            return web.persist(call, client.url, repeatable)
        except ProcessingFailedError as error:
            raise _Refusal(404, str(error)) from None
        except requests.HTTPError as error:
            # The first line is the address; the CDS's own words follow.
            words = " ".join(str(error).splitlines()[1:]) or f"HTTP {web.status_of(error)}"
            raise _Refusal(web.status_of(error), words.replace(client.key, "[key]")) from None

    def _noted_job(self, request: Request) -> str | None:
        note = self.path(request).with_suffix(".json")
        return json.loads(note.read_bytes())["job"] if note.exists() else None

    def _submit(self, request: Request) -> str:
        if request.cost >= self._too_costly[request.dataset]:
            raise _Refusal(403, _COSTLY)
        process = self._ask(lambda: self._client.get_process(request.dataset))
        try:
            price = self._ask(lambda: process.estimate_costs(request.body))
        except _Refusal:
            price = {}  # Costing is optional, and submission refuses for the same reasons.
        if price.get("cost", 0) > price.get("limit", np.inf):
            raise _Refusal(403, _COSTLY)
        job = self._ask(lambda: process.submit(request.body), repeatable=False).request_id
        self.folder.mkdir(exist_ok=True)
        note = to_json({"request": asdict(request), "job": job})
        replace_file(self.path(request).with_suffix(".json"), note, sync=True)
        return job

    def _collect(self, request: Request, job: str) -> None:
        log.info(
            "Waiting for CDS job %s: %s, %s.", job, request.month, ", ".join(request.variables)
        )
        remote, pause = self._ask(lambda: self._client.get_remote(job)), web.FIRST_PAUSE
        while not self._ask(lambda: remote.results_ready):
            time.sleep(pause)
            pause = min(1.5 * pause, 120)
        results, part = self._ask(remote.get_results), self.path(request).with_suffix(".part")
        check_space(self.folder, results.content_length - (part.exists() and part.stat().st_size))
        try:
            web.download(results.location, part, results.content_length, self._client.verify)
        except requests.HTTPError as error:
            raise _Refusal(web.status_of(error), "its results are gone") from None
        part.rename(self.path(request))


def _explain(request: Request, refusal: _Refusal, submitted: bool) -> ClimopError:
    if "licence" in refusal.words.lower():
        return ClimopError(
            "Your CDS account has not accepted the ERA5 licence. Accept it at the foot of "
            f"https://cds.climate.copernicus.eu/datasets/{request.dataset}?tab=download and repeat "
            f"the command. The CDS says: {refusal.words}"
        )
    if refusal.status == 403 and not submitted:
        return ClimopError(f"The CDS denies access ({refusal.words}). {_KEY_CURE}")
    return ClimopError(
        f"The CDS did not deliver {', '.join(request.variables)} for {request.month}: "
        f"{refusal.words}. Check the request with --dry-run, or repeat the command later."
    )
