"""How fast `podwake audit import` reads, and in how much memory."""

import gzip
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from benchmarks.measure import cpu, row
from podwake.sandbox.postgres import Postgres
from podwake.sandbox.process import free_port
from podwake.settings import Settings
from podwake.store.database import Database
from tests.support import audit_logs
from tests.support.audit_logs import event

_POD = {"metadata": {"uid": "u1"}, "spec": {"env": [{"name": "A", "value": "v" * 20}] * 80}}


def _events(count: int, start: float) -> Iterator[dict[str, object]]:
    """Of every 20, one is a deletion and one a scale. The rest are reads and status writes."""
    for n in range(count):
        at, name = start + n / 200, f"web-{n}"
        if n % 20 == 0:
            yield event(name=name, at=at, responseObject=_POD)
        elif n % 20 == 1:
            yield event("update", "deployments/scale", name, at, ref={"apiGroup": "apps"})
        else:
            yield event(*(("get", "pods") if n % 2 else ("patch", "pods/status")), name, at)


def _write(file: Path, form: str, events: Iterator[dict[str, object]]) -> None:
    with gzip.open(file, "wt", 1) if "gzip" in form else file.open("w") as out:
        if "array" in form:
            out.write("[\n")
            for n, one in enumerate(events):
                out.write((",\n" if n else "") + json.dumps(audit_logs.gke(one), indent=2))
            out.write("\n]\n")
        elif "EKS" in form:
            out.writelines(audit_logs.cloudwatch_export([one]) for one in events)
        else:
            wrap = audit_logs.aks if "AKS" in form else dict
            out.writelines(audit_logs.lines([wrap(one)]) for one in events)


def main(lines: int = 400_000) -> None:
    """Import generated audit logs into a real Postgres."""
    runs = [("Log file", lines // 4), ("Log file", lines), ("EKS export, gzip", lines)]
    runs += [("AKS diagnostic records", lines), ("GKE, one indented array", lines)]
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        postgres = Postgres(Path(name), free_port(), {})
        stack.callback(postgres.stop)
        postgres.start()
        Database(Settings(database_url=postgres.url)).migrate()
        env = os.environ | {"PODWAKE_DATABASE_URL": postgres.url}
        row("Form", "Entries", "A CPU-second", "With Postgres's CPU", "A second", "Peak memory")
        for number, (form, count) in enumerate(runs):
            file = Path(name) / "audit"
            _write(file, form, _events(count, audit_logs.AT + number * 10**6))
            command = [sys.executable, "-m", "podwake", "audit", "import", str(file)]
            before, started = cpu(postgres.pid), time.monotonic()
            child = subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL)
            _, status, used = os.wait4(child.pid, 0)
            assert status == 0
            own = used.ru_utime + used.ru_stime
            spent = own, own + cpu(postgres.pid) - before, time.monotonic() - started
            rates = (f"{round(count / seconds, -3):,.0f}" for seconds in spent)
            row(form, f"{count:,}", *rates, f"{used.ru_maxrss >> 10} MB")
