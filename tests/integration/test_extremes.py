"""No object that the API server accepts stops podwake, or harms a bystander's namespace."""

import random
import re
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import msgspec
import pytest

from podwake import settings
from podwake.errors import Outage, PodwakeError
from podwake.explain import queries
from podwake.kinds.bounds import TOO_DEEP
from podwake.kinds.event_reasons import is_kept
from podwake.kinds.paths import path
from podwake.kinds.registry import KINDS
from podwake.store.database import Database
from podwake.store.past import snapshot
from tests.support import extremes
from tests.support.api import Api, Refused
from tests.support.installation import EVERYTHING
from tests.support.manifests import MANIFESTS
from tests.support.waiting import eventually

WEB = {"app": "web"}


@pytest.fixture(scope="module")
def podwake(install_for_module, cluster):
    cluster.install_crds()
    podwake = install_for_module(enforce=",".join(settings.CONTROLLERS))
    podwake.run(*EVERYTHING)
    return podwake


@pytest.fixture(autouse=True)
def bystander(podwake, cluster):
    """After each test, another namespace's pod is still replaced, and its history goes on."""
    api = Api(cluster).fresh_namespace()
    api.workload("web", 1)
    (first,) = eventually(api.active)
    yield
    api.delete("Pod", first)
    (second,) = eventually(lambda: set(api.active()) - {first})
    recorded(podwake, api.get("Pod", second))
    assert podwake.workers[-1].poll() is None
    assert not re.search("Traceback|library=.* error=", podwake.workers[-1].output())


def latest(podwake, obj):
    """Its latest state in history, with `deleted`; empty if there is none."""
    query = "SELECT state, deleted FROM versions WHERE uid = %s ORDER BY at DESC, revision DESC"
    rows = podwake.sql(query, obj["metadata"]["uid"])
    return rows[0].state | {"deleted": rows[0].deleted} if rows else {}


def recorded(podwake, obj, field="uid"):
    """Wait for that field of the object's latest state to be set, and return it."""
    return eventually(lambda: latest(podwake, obj).get(field))


@pytest.fixture
def deep():
    """Field ownership nested 1,200 deep, which this process too must be able to encode."""
    limit, nested = sys.getrecursionlimit(), {}
    sys.setrecursionlimit(10_000)
    for _ in range(1200):
        nested = {"f:a": nested}
    yield nested
    sys.setrecursionlimit(limit)


def test_objects_nested_too_deeply_are_set_aside(api, podwake, deep, install):
    owner = api.workload("web", 0, "StatefulSet")
    api.scale("web", 3, "StatefulSet")
    api.ready_pods("web", 3, WEB, owner, api.node())
    api.budget("web", WEB, maxUnavailable=1)
    eventually(lambda: api.budget_status("web"), (3, 2, 3, 1))
    entry = {"manager": "m", "operation": "Update", "apiVersion": "v1", "fieldsType": "FieldsV1"}
    entries = [entry | {"fieldsV1": {"f:metadata": deep}}]
    pod = api.patch("Pod", "web-0", {"metadata": {"managedFields": entries}}, merge=True)
    workflow = api.create("Workflow", "deep", {"entrypoint": "main", "x": deep})
    eventually(lambda: api.budget_status("web"), (3, 2, 2, 0))
    assert api.evict("web-1") == 429

    listing = install()
    listing.run("ingest", "history")
    for obj in pod, workflow:
        assert (
            recorded(podwake, obj, "set_aside") == recorded(listing, obj, "set_aside") == TOO_DEEP
        )
    api.delete("Workflow", "deep")
    api.delete("Pod", "web-0", gracePeriodSeconds=0)
    assert recorded(podwake, pod, "deleted") and recorded(podwake, workflow, "deleted")


@pytest.mark.parametrize("grace", [9_999_999_999, 999_999_999_999])
def test_a_pod_whose_grace_period_overflows_is_terminating(api, podwake, grace):
    node = api.node()
    api.workload("web", 1, pod={"nodeName": node})
    api.budget("web", WEB, minAvailable=0)
    (name,) = eventually(api.active)
    api.set_ready(name)
    eventually(lambda: api.budget_status("web"), (1, 0, 1, 1))
    pod = api.delete("Pod", name, gracePeriodSeconds=grace)
    eventually(lambda: api.budget_status("web"), (2, 0, 0, 0))
    requested_at = recorded(podwake, pod, "deletion_at") - latest(podwake, pod)["deletion_grace"]
    assert abs(requested_at - time.time()) < 600
    api.set_node_ready(node, False)
    api.out_of_service(node)
    eventually(lambda: api.get("Pod", name) is None)


def test_an_event_with_a_very_long_name_is_recorded(api, podwake):
    name = extremes.noise(random.Random(0), 4000)
    about = {"kind": "Pod", "namespace": api.namespace, "name": name, "uid": name}
    body = {"metadata": {"name": name}, "reason": "Evicted", "involvedObject": about}
    event = api.call("POST", api.path("Event"), body)
    assert recorded(podwake, event, "name") == name[:2000]


@pytest.fixture(autouse=True)
def accept_many_warnings(monkeypatch):
    """The API server sends a header for each warning about an object."""
    monkeypatch.setattr("http.client._MAXHEADERS", 100_000)


def resident_megabytes(process):
    return int(Path(f"/proc/{process.pid}/statm").read_text().split()[1]) * 4096 >> 20


@pytest.mark.parametrize("count", [12, pytest.param(90, marks=pytest.mark.long)])
def test_deleted_pods_with_large_labels_are_not_retained(api, podwake, count):
    rng, before = random.Random(count), resident_megabytes(podwake.workers[-1])
    for n in range(count):
        labels = {f"k{k}": rng.randbytes(31).hex() for k in range(3500)}
        pod = api.pod(f"large-{n}", labels)
        api.delete("Pod", f"large-{n}")
        recorded(podwake, pod, "deleted")
    assert resident_megabytes(podwake.workers[-1]) - before < 40 + count // 3


def requests_about(obj):
    """For every query, a request about the object, if the query takes one."""
    meta, kind = obj["metadata"], obj["kind"]
    given = {"namespace": meta.get("namespace"), "uid": meta["uid"], "kind": kind}
    given |= {"nodes": [meta["name"]], "text": meta["name"][:20], "since": "2020-01-01T00:00:00Z"}
    for name in queries.QUERIES:
        request_type = queries.load(name).request_type
        for typed in meta["name"], f"{kind.lower()}/{meta['name']}":
            with suppress(msgspec.ValidationError):
                fields = given | {"name": typed}
                yield msgspec.convert(
                    {k: v for k, v in fields.items() if k in request_type.__struct_fields__},
                    request_type,
                )


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(seed, marks=pytest.mark.long) for seed in range(1, 6))]
)
def test_extreme_values_pass_through_every_service_and_query(api, podwake, seed):
    assert MANIFESTS.keys() == KINDS.keys()
    rng = random.Random(seed)
    draws = extremes.Draws(rng)
    made = draws.create_all(api)
    assert draws.accepted > 200
    for obj in rng.sample(made, len(made) // 3):
        meta, grace = obj["metadata"], rng.choice(extremes.NUMBERS)
        with suppress(Refused):
            where = path(obj["kind"], meta.get("namespace", ""), meta["name"])
            api.call("DELETE", where, {"gracePeriodSeconds": grace})
    for obj in made:
        if obj["kind"] != "Event" or is_kept(obj.get("reason", ""), "Pod"):
            recorded(podwake, obj)

    asked = {
        msgspec.json.encode(r) + repr(type(r)).encode(): r for o in made for r in requests_about(o)
    }
    answered = Counter()
    database = Database(podwake.settings)
    for request in rng.sample([*asked.values()], len(asked)):
        name = queries.query_of(request).name
        if seed == 0 and answered[name] >= 12:  # the long runs ask every one
            continue
        try:
            with snapshot(database) as past:
                answer = queries.ask(queries.new_context(past, time.time(), 30), request)
        except Outage:
            raise
        except PodwakeError:  # such as a pod's name, given to `why workflow`
            continue
        assert queries.decode(request, msgspec.json.encode(answer)) == answer
        answered[name] += 1
    database.engine.dispose()
    assert set(answered) == set(queries.QUERIES)
    assert not podwake.sql("SELECT * FROM rejects")
