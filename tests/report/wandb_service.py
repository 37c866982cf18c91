"""As much of W&B's service as its real client needs to write runs, on loopback."""

import gzip
import json
import os
import re
import threading
from base64 import b64encode
from collections import defaultdict
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "x" * 40


@dataclass
class Run:
    fields: dict = field(default_factory=dict)
    history: list = field(default_factory=list)
    summary: dict = field(default_factory=dict)
    files: dict = field(default_factory=dict)
    exits: list = field(default_factory=list)


class Service:
    """It never answers about a run whose id starts with `hangs`, and refuses the ids in `deleted`."""

    def __init__(self, hangs=None, deleted=()):
        self.runs, self.hangs, self.deleted = defaultdict(Run), hangs, deleted
        self.closed, self.url = threading.Event(), ""

    def graphql(self, operation, given):
        run_id = given.get("name") or given.get("run") or given.get("id") or ""
        if self.hangs and run_id.startswith(self.hangs):
            self.closed.wait()
        project = {"id": "1", "name": "lm", "entity": {"id": "1", "name": "team"}}
        if operation == "UpsertBucket":
            if run_id in self.deleted:
                message = f"run {run_id} was previously created and deleted; try a new run id"
                return 409, {"errors": [{"message": message}]}
            fields = self.runs[run_id].fields
            fields |= {name: value for name, value in given.items() if value is not None}
            bucket = {"id": run_id, "name": run_id, "displayName": fields.get("displayName", run_id)}
            bucket |= {"project": project, "config": "{}", "sweepName": fields.get("sweep")}
            data = {"upsertBucket": {"bucket": bucket, "inserted": True}}
        elif operation == "RunResumeStatus":
            data = {"model": project | {"bucket": self._resumed(run_id) if run_id in self.runs else None}}
        elif operation == "CreateRunFiles":
            files = [{"name": x, "uploadUrl": f"{self.url}/{run_id}/{x}"} for x in given["files"]]
            data = {"createRunFiles": {"runID": run_id, "uploadHeaders": [], "files": files}}
        else:
            viewer = {"id": "1", "entity": "team", "username": "me", "flags": "{}", "teams": {"edges": []}}
            data = {"viewer": viewer, "serverInfo": {"features": []}, "project": {"run": {"stopped": False}}}
        return 200, {"data": data}

    def _resumed(self, run_id):
        run = self.runs[run_id]
        return {
            **{"id": run_id, "name": run_id, "summaryMetrics": json.dumps(run.summary), "config": "{}"},
            **{"historyLineCount": len(run.history), "eventsLineCount": 0, "logLineCount": 0, "tags": []},
            "historyTail": json.dumps([json.dumps(row) for row in run.history[-1:]]),
            **{"eventsTail": "[]", "wandbConfig": '{"t": 1}'},
        }

    def stream(self, run_id, sent):
        run, files = self.runs[run_id], sent.get("files") or {}
        if chunk := files.get("wandb-history.jsonl"):
            run.history[chunk["offset"] :] = map(json.loads, chunk["content"])
        if chunk := files.get("wandb-summary.json"):
            run.summary = json.loads(chunk["content"][-1])
        if sent.get("complete"):
            run.exits.append(sent.get("exitcode", 0))
        return 200, {"exitcode": None, "limits": {}}


@contextmanager
def serving(service, home):
    """Yield the environment of a process that logs to it, with every file of W&B's under `home`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self._body()
            if self.headers["Authorization"] != f"Basic {b64encode(f'api:{KEY}'.encode()).decode()}":
                self._send(401, {})
            elif self.path.endswith("/file_stream"):
                self._send(*service.stream(self.path.split("/")[-2], json.loads(body)))
            elif self.path == "/graphql":
                request = json.loads(body)
                named = re.search(r"(?:query|mutation)\s+(\w*)", request["query"])
                self._send(*service.graphql(named and named[1], request.get("variables") or {}))
            else:
                self._send(200, {})

        def do_PUT(self):
            _, run_id, name = self.path.split("/", 2)
            service.runs[run_id].files[name] = self._body()
            self._send(200, {})

        def _body(self):
            body = self.rfile.read(int(self.headers["Content-Length"] or 0))
            return gzip.decompress(body) if self.headers["Content-Encoding"] == "gzip" else body

        def _send(self, status, answer):
            body = json.dumps(answer).encode()
            with suppress(OSError):  # the client has given up
                self.send_response(status)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        service.url = f"http://127.0.0.1:{server.server_port}"
        hosts = ("127.0.0.1", f"127.0.0.1:{server.server_port}")  # older clients look it up without the port
        (home / ".netrc").write_text("".join(f"machine {x}\n  login user\n  password {KEY}\n" for x in hosts))
        environment = {name: value for name, value in os.environ.items() if not name.startswith("WANDB_")}
        try:
            yield environment | {
                **{"WANDB_BASE_URL": service.url, "WANDB_PROJECT": "lm"},
                **{
                    "WANDB_ERROR_REPORTING": "false",
                    "HOME": str(home),
                    "XDG_CACHE_HOME": str(home / "cache"),
                },
            }
        finally:
            service.closed.set()
            server.shutdown()
