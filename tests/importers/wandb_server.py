"""As much of W&B's GraphQL server as the real client needs, on loopback."""

import json
import os
import re
import subprocess
import sys
import threading
from collections import Counter
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

RUNS_A_PAGE = 2


class Wandb:
    """`runs` maps an id to its name, sweep, state, config, summary and history."""

    def __init__(self, runs=None):
        self.runs, self.calls, self.forbidden = runs or {}, [], set()

    def answer(self, operation, variables):
        self.calls.append((operation, variables))
        run_id = variables.get("run") or variables.get("runName") or variables.get("name")
        if operation == "SampledHistoryPage" and run_id in self.forbidden:
            return None
        if operation.startswith("Probe"):  # older clients ask which fields the server has
            fields = {"fields": [{"name": "internalId"}, {"name": "projectId"}]}
            return {"ProjectType": fields, "RunType": fields}
        if operation == "Runs":
            return {"project": self._page(variables) if variables["project"] == "lm" else None}
        if run_id in self.runs:
            return {"project": {"run": self._run(run_id, variables)}}
        viewer = {"id": "1", "entity": "team", "username": "me", "name": "Me", "email": "me@example.com"}
        viewer |= {"flags": "{}", "admin": False, "deletedAt": None, "teams": {"edges": []}}
        return {
            "viewer": viewer | {"apiKeys": {"edges": []}},
            "upsertView": {"view": {"id": "1", "name": variables.get("name")}, "inserted": True},
        }

    def _page(self, variables):
        sweep = json.loads(variables["filters"]).get("sweep")
        ids = [key for key, run in self.runs.items() if sweep in (None, run["sweep"])]
        start = int(variables.get("cursor") or 0)
        end = start + RUNS_A_PAGE
        edges = [
            {"node": self._run(key, {}), "cursor": str(n)} for n, key in enumerate(ids[start:end], start + 1)
        ]
        more = {"endCursor": str(end), "hasNextPage": end < len(ids)}
        return {"internalId": "1", "runCount": len(ids), "runs": {"edges": edges, "pageInfo": more}}

    def _run(self, run_id, variables):
        run = self.runs[run_id]
        history = run["history"]
        if "spec" in variables:
            spec = json.loads(variables["spec"])
            rows = [row for row in history if spec["minStep"] <= row["_step"] <= spec["maxStep"]]
            rows = [{key: row[key] for key in spec["keys"]} for row in rows if row.keys() >= {*spec["keys"]}]
            return {"sampledHistory": [rows[: spec["samples"]]]}
        if "liveKeys" in variables:
            return {"parquetHistory": {"parquetUrls": [], "liveData": [{"_step": 0}]}}
        latest = {key: value for row in history for key, value in row.items()}
        counts = Counter(key for row in history for key in row)
        keys = {key: {"typeCounts": [{"type": "number", "count": count}]} for key, count in counts.items()}
        return {
            "id": run_id,
            "projectId": "1",
            "name": run_id,
            "displayName": run["name"],
            "sweepName": run["sweep"],
            "state": run["state"],
            "jobType": run.get("job_type"),
            "createdAt": "2025-01-01T00:00:00Z",
            "config": json.dumps({key: {"value": value} for key, value in run["config"].items()}),
            "summaryMetrics": json.dumps(latest | run["summary"]),
            "systemMetrics": "{}",
            "historyLineCount": len(history),
            "historyKeys": {"keys": keys, "lastStep": latest.get("_step", -1)},
        }


@contextmanager
def serving(wandb, home):
    """Yield a function that runs Python against the server, with every file of W&B's under `home`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            named = re.search(r"(?:query|mutation)\s+(\w*)", request["query"])
            operation = named[1] if named else ""
            data = wandb.answer(operation, request.get("variables") or {})
            body = json.dumps({"data": data} if data else {"errors": [{"message": "forbidden"}]}).encode()
            self.send_response(200 if data else 403)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        environment = {name: value for name, value in os.environ.items() if not name.startswith("WANDB_")} | {
            "WANDB_BASE_URL": f"http://127.0.0.1:{server.server_port}",
            "WANDB_API_KEY": "x" * 40,
            "WANDB_ERROR_REPORTING": "false",
            "HOME": str(home),
            "XDG_CACHE_HOME": str(home / "cache"),
        }

        def python(*arguments, **variables):
            command = [sys.executable, *arguments]
            return subprocess.run(
                command, env=environment | variables, cwd=home, capture_output=True, text=True, timeout=120
            )

        try:
            yield python
        finally:
            server.shutdown()
