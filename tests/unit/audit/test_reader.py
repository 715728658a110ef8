"""Reading audit logs: every wrapping, layout and encoding, and what is kept."""

import gzip
import io
import json
import random

import msgspec
import pytest

from podwake.audit import documents
from podwake.audit.documents import BadStream, TooLarge
from podwake.audit.reader import BATCH, LogReader
from podwake.log import audit as topic
from podwake.log.topics import MAX_RECORD
from podwake.model.audit import Batch, Call, Minute
from tests.support import audit_logs
from tests.support.audit_logs import AT, WRAPPINGS, event, lines

SECRET = "hunter2"
SPEC = {"metadata": {"uid": "u1", "annotations": {"a": SECRET}}, "spec": {"env": SECRET}}
EVENTS = [
    event(requestObject={"note": SECRET}, responseObject=SPEC, query=f"?x={SECRET}"),
    event("get"),
    event("create", "pods/eviction", "db-0", code=429),
    event("patch", "nodes", "n1", ref={"namespace": ""}, requestObject=[{"value": SECRET}]),
    event("update", "deployments/scale", ref={"apiGroup": "apps"}),
]
KEPT = [
    ("delete", "Pod", "shop", "web", "u1", 200),
    ("evict", "Pod", "shop", "db-0", "", 429),
    ("patch", "Node", "", "n1", "", 200),
    ("scale", "Deployment", "shop", "web", "", 200),
]
LAYOUTS = {
    "lines": lines,
    "array": json.dumps,
    "pretty array": lambda found: json.dumps(found, indent=2),
    "pretty": lambda found: "\n".join(json.dumps(one, indent=4) for one in found),
    "joined": lambda found: "".join(map(json.dumps, found)),
}
SAVINGS = {
    "utf-8": str.encode,
    "notepad": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "gzip": lambda text: gzip.compress(text.encode("utf-16")),
    "gzip twice": lambda text: gzip.compress(gzip.compress(text.encode())),
}


def read(data, **options):
    reader = LogReader(AT, **options)
    data = data.encode() if isinstance(data, str) else data
    batches = list(reader.read(io.BufferedReader(io.BytesIO(data))))
    return [call for batch in batches for call in batch.calls], reader.tally


def facts(calls):
    return [(c.verb, c.kind, c.namespace, c.name, c.uid, c.code) for c in calls]


@pytest.mark.parametrize("wrapping", WRAPPINGS)
def test_every_form_gives_the_same_calls_and_no_secret(wrapping):
    for layout in LAYOUTS.values():
        for save in SAVINGS.values():
            calls, tally = read(save(layout(WRAPPINGS[wrapping](EVENTS))))
            assert (facts(calls), tally.entries, tally.bad) == (KEPT, len(EVENTS), 0)
            assert {(call.username, call.done_at) for call in calls} == {("alice", AT + 0.01)}
            assert SECRET.encode() not in msgspec.json.encode(calls)


def test_a_cloudwatch_export_has_a_time_before_each_event():
    assert facts(read(audit_logs.cloudwatch_export(EVENTS))[0]) == KEPT


@pytest.mark.parametrize("wrapping", ["log file", "webhook", "filter-log-events", "Event Hubs"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_document_larger_than_the_buffer_is_read_in_parts(monkeypatch, wrapping, layout):
    monkeypatch.setattr(documents, "MAX_RECORD", 3000)
    calls, tally = read(LAYOUTS[layout](WRAPPINGS[wrapping](EVENTS * 20)))
    assert (facts(calls), tally.bad) == (KEPT * 20, 0)


@pytest.mark.parametrize(
    "dropped",
    [
        event(stage="RequestReceived"),
        event(code=403),
        event(code=404),
        event(query="?dryRun=All"),
        event(requestObject={"dryRun": ["All"]}),
        event("create", "pods/eviction", requestObject={"deleteOptions": {"dryRun": ["All"]}}),
        event("patch", "nodes", query="?fieldManager=x&dryRun=All"),
        event("patch", "nodes/status"),
        event("patch", "nodes", code=409),
        event("patch", "pods"),
        event("create", "pods/eviction", "../x y", code=403),
        event(resource="secrets"),
        event(resource="events"),
        event(ref={"apiGroup": "metrics.k8s.io"}),
        event("create", "jobs", "", ref={"apiGroup": "batch"}),
    ],
)
def test_a_call_that_explains_nothing_only_counts_as_coverage(dropped):
    calls, tally = read(lines([dropped]))
    assert (calls, tally.entries, tally.bad) == ([], 1, 0)


REFUSAL = {"reason": "DisruptionBudget", "message": "The disruption budget db needs 2 healthy pods"}
GENERATED = {"metadata": {"name": "run-x7", "uid": "u2", "resourceVersion": "41"}}


@pytest.mark.parametrize(
    ("entry", "wanted"),
    [
        (event(impersonatedUser={"username": "bob"}), {"username": "alice", "impersonated": "bob"}),
        (event(user={}), {"username": ""}),
        (event(code=504), {"code": 504}),
        (event(code=200.0), {"code": 200}),
        (event(requestObject={}, query="?dryRun=All"), {"verb": "delete"}),
        (event(requestObject={"preconditions": {"uid": "u3"}}), {"uid": "u3"}),
        (event(responseStatus={"code": 200, "details": {"uid": "u4"}}), {"uid": "u4"}),
        (event("create", "pods/eviction", ref={"uid": "forged"}, code=201), {"uid": ""}),
        (event("deletecollection", name=""), {"name": "", "selective": False}),
        (event("deletecollection", name="", query="?labelSelector=a"), {"selective": True}),
        (event(resource="namespaces", name="shop"), {"namespace": "", "name": "shop"}),
        (event(userAgent="x" * 9999), {"user_agent": "x" * 256}),
        (
            event("create", "jobs", "", ref={"apiGroup": "batch"}, responseObject=GENERATED),
            {"name": "run-x7", "uid": "u2", "revision": 41},
        ),
        (
            event(
                "create",
                "pods/eviction",
                responseStatus={"code": 429, "details": {"causes": [REFUSAL]}},
            ),
            {"budget": "db"},
        ),
    ],
)
def test_what_is_kept_of_a_call(entry, wanted):
    (call,), _ = read(lines([entry]))
    assert {name: getattr(call, name) for name in wanted} == wanted


def test_bad_lines_are_counted_and_skipped():
    good = lines([event()])
    late, naive = event(at=AT + 10**6), event(stageTimestamp="2025-06-15T15:06:40")
    bad = [
        good[40:],
        good[:90] + "\n",
        "hello\n",
        '{"a":' * 5000 + "\n",
        *map(lines, ([late], [naive])),
    ]
    calls, tally = read("".join(line + good + "\n" for line in bad))
    assert (len(calls), tally.bad) == (len(bad), len(bad))


@pytest.mark.parametrize("indent", [None, 2])
def test_an_event_in_the_body_of_a_truncated_one_is_not_believed(indent):
    host = json.dumps(event("get", requestObject={"items": [event(name="forged")]}), indent=indent)
    calls, tally = read(f"{host[:-3]}\n{json.dumps(event(), indent=indent)}\n")
    assert ([call.name for call in calls], tally.bad) == (["web"], 1)


@pytest.mark.parametrize("seed", range(20))
def test_damage_never_crashes_the_reader(seed):
    rng = random.Random(seed)
    for wrap in WRAPPINGS.values():
        data = bytearray(rng.choice([*LAYOUTS.values()])(wrap(EVENTS)).encode())
        for _ in range(3):
            at = rng.randrange(len(data))
            data[at : at + rng.randrange(9)] = rng.choice([b"", b"null", b'"', b"\xff", b"\\ud800"])
        try:
            assert len(read(bytes(data))[0]) <= len(EVENTS)
        except BadStream as error:
            assert "no audit log" in str(error)  # noqa: PT017


@pytest.mark.parametrize(
    ("data", "named"),
    [
        (b"PK\x03\x04....", "zip"),
        ("TimeGenerated,AuditId,Verb\n1,2,delete\n", "CSV"),
        ("---\ninsertId: x\n", "YAML"),
        ('2025-01-01T00:00:00Z AUDIT: id="x"\n', "legacy"),
        (json.dumps({"kind": "List", "items": [{"kind": "Event", "message": "hi"}]}), "JSON, but"),
        ("I0102 scheduler.go:1] started\n" * 5000, "not JSON"),
        (gzip.compress(lines(EVENTS).encode())[:-9], "cut short"),
    ],
)
def test_another_format_is_refused_by_name(data, named):
    with pytest.raises(BadStream, match=named):
        read(data)


@pytest.mark.parametrize("data", ["", "\n", "[]", '{"events": []}'])
def test_an_empty_export_is_no_error(data):
    assert read(data)[0] == []


def test_unpacking_is_bounded_in_every_layer():
    with pytest.raises(TooLarge):
        read(lines([audit_logs.firehose(EVENTS * 50)]), unpacked_limit=10_000)


@pytest.mark.parametrize("wrapping", ["subscription", "Cloud Logging", "Event Hubs", "AKSAudit"])
def test_entries_of_another_cluster_are_left_out(wrapping):
    data = lines(WRAPPINGS[wrapping](EVENTS))
    assert facts(read(data, only="Prod")[0]) == KEPT
    calls, tally = read(data, only="rod")
    assert (calls, tally.foreign) == ([], len(EVENTS))


def test_the_largest_batch_fits_in_a_record_and_reads_back():
    name, text = "n" * 253, "\U0001f600" * 256
    names = dict.fromkeys(("namespace", "name", "uid", "budget"), name)
    texts = dict.fromkeys(("username", "impersonated", "user_agent", "cluster"), text)
    call = Call(at=AT, done_at=AT, verb="evict", kind="Pod", **names, **texts)
    batch = Batch([call] * BATCH, [Minute(text, AT, AT, AT)] * BATCH)
    written = topic.encode(batch)
    assert len(written) < MAX_RECORD and topic.decode(written) == batch
    assert topic.decode(written[:99]) is None and topic.decode(b"{}") is None
