import base64
import gzip
import json
import random
import tracemalloc

import pytest

from podwake.kinds import bounds, compressed_nodes, nesting
from podwake.kinds.budget import project_budget
from podwake.kinds.pod import project_pod
from podwake.kinds.quantities import amount, written
from podwake.kinds.registry import KINDS
from podwake.kinds.sharing import Cache
from podwake.kinds.times import stamp
from podwake.log.codec import Codec
from podwake.model.entries import Entry
from podwake.model.selectors import matches
from podwake.settings import Settings
from tests.unit.core.test_project import data

READY = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
NOW = 1_800_000_000


def deep(encoded):
    return encoded.replace(b'"DEEP"', b'{"a":' * 5000 + b"1" + b"}" * 5000)


def some_json(rng, depth):
    if not depth or rng.random() < 0.2:
        return rng.choice(['"{[', "\\", '\\"}', "é]", None, 1.5])
    items = [some_json(rng, depth - 1) for _ in range(rng.randrange(3))]
    return items if rng.random() < 0.5 else {f'{n}"}}': item for n, item in enumerate(items)}


@pytest.mark.parametrize("seed", range(30))
def test_split_json_can_be_put_together_again(seed):
    rng = random.Random(seed)
    value, depth = [some_json(rng, 6)], rng.randrange(4)
    outer, parts = nesting.split(json.dumps(value).encode(), depth)

    def joined(part, level):
        if isinstance(part, int):
            assert level == depth
            return json.loads(parts[part])
        if isinstance(part, dict):
            return {key: joined(item, level + 1) for key, item in part.items()}
        return [joined(item, level + 1) for item in part] if isinstance(part, list) else part

    assert joined(json.loads(outer), 0) == value


@pytest.mark.parametrize("seed", range(30))
def test_compressed_nodes_are_limited_by_their_exact_number_of_values(seed, monkeypatch):
    def values(part):
        items = [*part.values()] if isinstance(part, dict) else part
        return max(1, len(items)) + sum(map(values, items)) if isinstance(items, list) else 0

    rng = random.Random(seed)
    nodes = [some_json(rng, 6)]
    text = json.dumps(nodes).encode()
    packed = base64.b64encode(gzip.compress(text)).decode()
    monkeypatch.setattr(compressed_nodes, "_CHUNK", rng.randrange(1, 20))
    monkeypatch.setattr(compressed_nodes, "MOST_VALUES", values(nodes))
    assert compressed_nodes.inflate(packed) == text
    monkeypatch.setattr(compressed_nodes, "MOST_VALUES", values(nodes) - 1)
    with pytest.raises(compressed_nodes.TooManyValues):
        compressed_nodes.inflate(packed)


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
@pytest.mark.parametrize(
    ("meta", "rest", "why"),
    [
        ({"managedFields": [{"fieldsV1": "DEEP"}]}, {}, bounds.TOO_DEEP),
        ({}, {"spec": 1, "status": 1, "count": "x"}, bounds.MALFORMED),
        ({"finalizers": ["x" * 1000] * 3200}, {}, bounds.LABELS_LOST),
    ],
)
def test_any_kind_is_set_aside_with_its_identity(kind, meta, rest, why):
    given = deep(data({"labels": {"app": "web"}, **meta}, reason="Evicted", **rest))
    record = kind.projection(Settings())(given)
    assert (type(record), record.uid, record.revision) == (kind.record, "u", 7)
    assert record.set_aside == why
    assert record.labels == ({} if why == bounds.LABELS_LOST else {"app": "web"})
    entry = Entry(1, 1.0, "CHANGED", record)
    assert Codec().decode(Codec().encode(entry)) == entry
    assert kind.columns(record) and kind.traits(record)


def test_a_pod_that_is_too_large_keeps_every_label_and_is_not_ready():
    labels = {f"key-{n}": "v" * 60 for n in range(5000)}
    pod = project_pod(data({"labels": labels}, spec={"nodeName": "n1"}, status=READY))
    assert (pod.set_aside, pod.labels, pod.node) == (bounds.TOO_LARGE, labels, "n1")
    assert pod.active and not pod.ready


def test_a_budget_that_is_set_aside_keeps_its_selector_and_status_but_no_allowance_to_compute():
    spec = {"selector": {}, "maxUnavailable": 1, "x": "DEEP"}
    budget = project_budget(deep(data(spec=spec, status={"disruptionsAllowed": 1})))
    assert (budget.selector, budget.disruptions_allowed, budget.max_unavailable) == ((), 1, None)


@pytest.mark.parametrize("operator", ["In", "NotIn"])
def test_a_selector_whose_value_is_cut_matches_as_before(operator):
    term = {"key": "app", "operator": operator, "values": ["é" * 5000, "db"]}
    selector = project_budget(data(spec={"selector": {"matchExpressions": [term]}})).selector
    assert len(selector[0].values[0].encode()) == bounds.LONGEST_TEXT
    assert matches(selector, {"app": "db"}) is (operator == "In")
    assert matches(selector, {"app": "é" * 63}) is (operator == "NotIn")


def test_a_steps_outputs_are_not_cut():
    ended = {"name": "main", "state": {"terminated": {"message": "podwake1:" + "x" * 4000}}}
    notes = {"annotations": {"podwake.io/outputs": "true"}}
    assert len(project_pod(data(notes, status={"containerStatuses": [ended]}), "").outputs) == 4009


@pytest.mark.parametrize("grace", [0, 30, 9_223_372_036, 9_999_999_999, 999_999_999_999, 2**63 - 1])
def test_a_grace_period_that_overflows_still_tells_when_deletion_was_requested(grace):
    nanoseconds = (grace * 10**9 + 2**63) % 2**64 - 2**63
    when = stamp(NOW + nanoseconds // 10**9)
    pod = project_pod(data({"deletionTimestamp": when, "deletionGracePeriodSeconds": grace}))
    assert pod.terminating and pod.deletion_at - pod.deletion_grace == NOW


@pytest.mark.parametrize("when", ["0001-01-01T00:00:00Z", "1970-01-01T00:00:00Z", "never"])
def test_any_deletion_timestamp_means_terminating(when):
    assert project_pod(data({"deletionTimestamp": when})).terminating


@pytest.mark.parametrize(
    ("resource", "quantity", "value"),
    [
        ("cpu", "250m", 250),
        ("cpu", "2", 2000),
        ("cpu", "1n", 1),
        ("memory", "128Mi", 128 << 20),
        ("memory", "1.5Gi", 3 << 29),
        ("memory", "129e6", 129 * 10**6),
        ("memory", "1E", 10**18),
        ("memory", "1500m", 2),
        ("memory", "1e999999999", 2**63 - 1),
        ("example.com/gpu", "1k", 1000),
    ],
)
def test_quantities(resource, quantity, value):
    assert amount(resource, quantity) == value == amount(resource, written(resource, value))


def test_a_cache_stays_within_its_bytes():
    cache = Cache(str.upper, megabytes=1)
    for n in range(2000):
        assert cache[f"{n:x>1000}"].startswith("X")
    assert 0 < sum(map(len, cache)) < 1 << 19


def test_pods_with_large_labels_leave_nothing_in_any_cache():
    codec = Codec()
    tracemalloc.start()
    for n in range(5):
        labels = {f"key-{k}": f"{n}-{k:x>58}" for k in range(3000)}
        codec.decode(codec.encode(Entry(1, 1.0, "CHANGED", project_pod(data({"labels": labels})))))
    del labels
    retained = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert retained < 5 << 20  # the short strings, which count against the cache of texts
