"""Loopback servers that behave as the Climate Data Store and as public buckets do."""

import itertools
import json
import re
import threading
from collections import Counter, defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import numpy as np

from climop.data import variables

from .samples import grib

KEY = "0f3c-secret-token"
CUT = "cut"
"""A fault: announce the whole reply, send half of it, and hang up."""


class _Handler(BaseHTTPRequestHandler):
    def respond(self):
        server, path = self.server, urlsplit(self.path).path
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with server.turn:
            server.seen.append((self.command, path, dict(self.headers)))
            due = (faults for part, faults in server.faults.items() if part in path and faults)
            fault = next(due, [None]).pop(0)
            reply = fault if isinstance(fault, tuple) else server.answer(self, path, sent)
        status, body, *headers = reply
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        if status == 200 and (
            span := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        ):
            status, body = 206, body[int(span[1]) : int(span[2] or len(body)) + 1]
        self.send_response(status)
        for key, value in {"Content-Length": len(body), **dict(*headers)}.items():
            self.send_header(key, str(value))
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if fault == CUT else body)

    do_GET = do_POST = do_DELETE = respond

    def log_message(self, *_):
        pass


class StandIn(ThreadingHTTPServer):
    """A server that logs requests. `faults` maps part of a path to the next replies to it."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.seen, self.faults, self.turn = [], defaultdict(list), threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def hits(self, part):
        return Counter(path for _, path, _ in self.seen if part in path)


class Bucket(StandIn):
    """Serves the files below a folder."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder

    def answer(self, _, path, __):
        file = self.folder / path.lstrip("/")
        return (200, file.read_bytes()) if file.is_file() else (404, b"")


def problem(status, title, **more):
    return status, {"type": title, "title": title, "status": status, "trace_id": "0", **more}


class Cds(StandIn):
    """The retrieve API. Each new job meets the next of `fates`, and by default succeeds."""

    def __init__(self):
        super().__init__()
        self.jobs, self.fates, self.refused, self.most_active = {}, [], [], 0
        self.limit, self.costing, self.licensed = 10_000, True, True
        self.last_time = self.last_final = np.datetime64("2100-01-01")

    @property
    def requests(self):
        return [job["request"] for job in self.jobs.values()]

    def answer(self, handler, path, sent):
        if path == "/api/catalogue/v1/messages":
            return 200, {"messages": []}
        if path.startswith("/cache/"):
            return 200, self.jobs[path.split("/")[-1]]["data"], {"Accept-Ranges": "bytes"}
        if (token := handler.headers.get("PRIVATE-TOKEN")) != KEY:
            return problem(401, "permission denied", detail=f"{token} is no token")
        kind, name, *action = path.removeprefix("/api/retrieve/v1/").split("/")
        if kind == "jobs":
            return self._job(handler.command, name, action)
        if not action:
            return 200, {"id": name}
        request = json.loads(sent)["inputs"]
        cost = len(list(self._maps(request)))
        if action == ["costing"]:
            price = {"id": "size", "cost": cost, "limit": self.limit}
            return (200, price) if self.costing else problem(404, "not found")
        return self._submit(name, request, cost)

    def _submit(self, dataset, request, cost):
        repeats = any(len(set(v)) < len(v) for v in request.values() if isinstance(v, list))
        if repeats or ("pressure" in dataset) != ("pressure_level" in request):
            return problem(400, "invalid request")
        if cost > self.limit:
            self.refused.append(request)
            return problem(403, "cost limits exceeded")
        if not self.licensed:
            return problem(403, "required licences not accepted", detail=f"{self.url}/licences")
        job = {"request": request, "dataset": dataset, "data": self._encode(request)}
        fate = self.fates.pop(0) if self.fates else "successful" if job["data"] else "too recent"
        name = f"job{len(self.jobs)}"
        self.jobs[name] = job | {"fate": fate, "states": ["accepted", "running"], "active": True}
        self.most_active = max(self.most_active, sum(j["active"] for j in self.jobs.values()))
        return 201, self._describe(name, "accepted", "monitor")

    def _job(self, method, name, action):
        job = self.jobs[name]
        if method == "DELETE":
            job.update(fate="vanished", states=[], active=False)
            return 200, {"jobID": name, "status": "dismissed"}
        if job["states"]:
            return 200, self._describe(name, job["states"].pop(0), "self")
        job["active"] = False
        status, reason = {
            "queue full": ("rejected", "Number of queued requests for this dataset is limited"),
            "too recent": ("failed", "None of the data you have requested is available yet"),
            "failed": ("failed", "MARS returned no data"),
        }.get(job["fate"], (job["fate"], None))
        if status == "vanished":
            return problem(404, "job not found")
        if not action:
            return 200, self._describe(name, status, "self")
        if reason:
            title = "The job has failed" if status == "failed" else "The job has been rejected"
            return problem(400, title, traceback=reason)
        asset = {"href": f"{self.url}/cache/{name}", "file:size": len(job["data"]), "type": "grib"}
        return 200, {"asset": {"value": asset}}

    def _describe(self, name, status, rel):
        job, when = self.jobs[name], "2026-01-01T00:00:00"
        return {
            **{"jobID": name, "processID": job["dataset"], "created": when, "updated": when},
            "status": status,
            "links": [{"rel": rel, "href": f"{self.url}/api/retrieve/v1/jobs/{name}"}],
            "metadata": {"log": [[when, "working"]], "request": {"ids": job["request"]}},
        }

    def _maps(self, request):
        labels = [request[key] for key in ("variable", "year", "month", "day", "time")]
        for long_name, year, month, day, time in itertools.product(*labels):
            for level in map(int, request.get("pressure_level", [0])):
                name = variables.find(long_name).name
                when = np.datetime64(f"{year}-{month}-{day}T{time}", "s")
                yield "zs" if name == "z" and not level else name, when, level

    def _encode(self, request):
        return b"".join(
            grib(name, time, level, expver="0005" if time > self.last_final else "0001")
            for name, time, level in self._maps(request)
            if time <= self.last_time
        )
