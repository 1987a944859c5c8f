"""HTTP with bounded patience: retries that end, and downloads that resume."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

import requests

from climop.errors import ClimopError

log = logging.getLogger(__name__)
T = TypeVar("T")

TIMEOUT = (5, 25)
"""Seconds to wait for a connection, and for each part of a reply."""

OFFLINE_SECONDS = 20.0
"""How long a host may stay out of reach. With `TIMEOUT`, the verdict comes within a minute."""

BUSY_SECONDS = 600.0
"""How long a host may answer that it is busy or at fault."""

FIRST_PAUSE = 1.0
_PART_BYTES = 2**16
_BUSY = (408, 429, 500, 502, 503, 504)
_RESUME = "Repeat the command later: it continues where it stopped."


def status_of(error: requests.RequestException) -> int | None:
    """Return the HTTP status of a failure, or None if no reply came."""
    return None if error.response is None else error.response.status_code


def persist(call: Callable[[], T], url: str, repeatable: bool = True) -> T:
    """Make a request until it succeeds, the host refuses it, or patience ends.

    A refusal is raised as it came. A request that is not `repeatable` is sent again only after
    a 429, which says that it was not carried out.
    """
    host, began, pause = urlsplit(url).hostname, time.monotonic(), FIRST_PAUSE
    while True:
        try:
            return call()
        except requests.exceptions.SSLError:
            raise ClimopError(
                f"The certificate of {host} is not trusted. Check your proxy."
            ) from None
        except requests.RequestException as error:
            status, wait = status_of(error), pause
            if error.response is not None:
                if status not in _BUSY:
                    raise
                asked = error.response.headers.get("Retry-After", "")
                wait = float(asked) if asked.isdigit() else pause
            answered = status or isinstance(error, requests.exceptions.ChunkedEncodingError)
            patience = BUSY_SECONDS if answered else OFFLINE_SECONDS
            if time.monotonic() - began + wait > patience or not (repeatable or status == 429):
                if status is None:
                    cause = f"Cannot reach {host} ({type(error).__name__}). Check the network."
                else:
                    cause = f"{host} is busy or at fault (HTTP {status})."
                raise ClimopError(f"{cause} {_RESUME}") from None
        log.info("No answer from %s (%s); trying again in %g s.", host, status or "offline", wait)
        time.sleep(wait)
        pause = min(2 * pause, 60)


@cache
def _session() -> requests.Session:
    session = requests.Session()
    # Without an authenticator of its own, requests would send credentials from ~/.netrc.
    session.auth = lambda request: request
    for scheme in ("http://", "https://"):
        session.mount(scheme, requests.adapters.HTTPAdapter(pool_maxsize=32))
    return session


def _get(url: str, span: str | None, stream: bool, verify: bool = True) -> requests.Response:
    headers = {"Range": f"bytes={span}", "Accept-Encoding": "identity"} if span else {}
    response = _session().get(url, headers=headers, timeout=TIMEOUT, stream=stream, verify=verify)
    response.raise_for_status()
    return response


def fetch(url: str, span: str | None = None) -> bytes | None:
    """Return a public file, or the bytes `span` of it, such as ``0-99``. None means not found."""
    try:
        response = persist(lambda: _get(url, span, stream=False), url)
    except requests.HTTPError as error:
        if status_of(error) == 404:
            return None
        raise ClimopError(
            f"{url} answers HTTP {status_of(error)}. Check that the address is public."
        ) from None
    if span and response.status_code != 206:
        raise ClimopError(f"{urlsplit(url).hostname} does not serve parts of files. Use a mirror.")
    return response.content


def download(url: str, target: Path, size: int, verify: bool = True) -> None:
    """Fetch `size` bytes into `target`, continuing from what it holds. Refusals are raised."""

    def advance() -> None:
        held = target.stat().st_size
        with (
            _get(url, f"{held}-" if held else None, True, verify) as response,
            target.open("ab" if response.status_code == 206 else "wb") as file,
            # A transfer that was cut but got further counts as a success.
            suppress(requests.RequestException),
        ):
            for part in response.iter_content(_PART_BYTES):
                file.write(part)
                if file.tell() > size:
                    break
        if target.stat().st_size <= held:
            raise requests.ConnectionError

    target.touch()
    while target.stat().st_size < size:
        persist(advance, url)
    if target.stat().st_size > size:
        target.unlink()
        raise ClimopError(f"{urlsplit(url).hostname} sent more than it announced. {_RESUME}")
