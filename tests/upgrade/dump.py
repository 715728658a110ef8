"""Saves what a release stored, and loads it into new servers. README.md gives the format."""

import hashlib
import json
import lzma
import re
import subprocess
import time
from base64 import b64decode, b64encode
from datetime import datetime, timedelta
from io import BytesIO
from pathlib import Path

import fastavro
import psycopg
import urllib3
from confluent_kafka import Consumer, Producer, TopicCollection, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic
from fastavro.schema import fingerprint, to_parsing_canonical_form

from tests.faults.world import PARTITIONS
from tests.support.tools import tool
from tests.support.waiting import eventually

SCHEMAS = Path(__file__).parents[2] / "schemas"
TOPICS = ("pods", "pdbs", "workloads", "workflows", "events", "nodes", "progress")
"""The release's topics, in the order in which its log id hashes their ids."""

_ONE_PARTITION = ("nodes", "progress")
_RESOURCES = "pods|minions|replicasets|deployments|statefulsets|controllers|poddisruptionbudgets"
# The API server recreates its other objects, such as the default roles, when it starts.
_KEPT = re.compile(rf"/registry/({_RESOURCES}|events|namespaces)/|.*(podwake|argoproj)")
_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ])\d\d:\d\d:\d\d")
_UNIX_TIME = re.compile(r"(?<![\w.-])\d{10}(?![\w-])")


def save(directory, world, answers, hostname):
    about = {"log_id": _log_id(world.podwake), "saved_at": int(time.time()) + 1}
    (directory / "about.json").write_text(f"{json.dumps(about)}\n")
    for name, text in {
        "answers.jsonl": _lines(answers),
        "etcd.jsonl": _lines(_read_etcd(world.cluster)),
        "kafka.jsonl": _lines(_read_kafka(world.podwake)),
        "postgres.sql": _read_postgres(world.podwake),
    }.items():
        data = text.replace(f"{hostname}:", "released:").encode()
        (directory / f"{name}.xz").write_bytes(lzma.compress(data, preset=9 | lzma.PRESET_EXTREME))


class Dump:
    """A saved run, with its times moved so that it has just ended."""

    def __init__(self, directory, installation):
        self._directory, self._podwake = directory, installation
        self._about = json.loads((directory / "about.json").read_text())
        self._shift = int(time.time()) - self._about["saved_at"]
        _create_topics(installation)
        self._log_id = _log_id(installation)

    def answers(self):
        return self._rows("answers")

    def load_etcd(self, cluster):
        """Repeat each write at its revision, so that every resourceVersion in the log is valid."""
        revision = 1
        for write in self._rows("etcd"):
            for _ in range(revision + 1, write["revision"]):
                _etcd(cluster, "kv/put", key="/padding")
            if write["value"] is None:
                done = _etcd(cluster, "kv/deleterange", key=write["key"])
            else:
                done = _etcd(cluster, "kv/put", key=write["key"], value=json.dumps(write["value"]))
            revision = int(done.json()["header"]["revision"])
            assert revision == write["revision"]

    def load_kafka(self):
        producer = Producer(_config(self._podwake) | {"enable.idempotence": True})
        schemas, failures = _schemas(), []
        for record in self._rows("kafka"):
            producer.produce(
                _name(self._podwake, record["topic"]),
                _encode(*schemas[record["schema"]], record["value"]),
                record["key"],
                record["partition"],
                on_delivery=lambda error, _: error and failures.append(error),
            )
        assert not producer.flush(120) and not failures

    def load_postgres(self):
        with psycopg.connect(self._podwake.given["database_url"]) as connection:
            connection.execute(self._text("postgres.sql"))

    def _rows(self, name):
        return [json.loads(line) for line in self._text(f"{name}.jsonl").splitlines()]

    def _text(self, name):
        def date(match):
            moved = datetime.fromisoformat(match[0]) + timedelta(seconds=self._shift)
            return moved.isoformat(match[1]) if moved.year > 2000 else match[0]

        def unix_time(match):
            of_the_run = abs(int(match[0]) - self._about["saved_at"]) < 86400
            return str(int(match[0]) + self._shift) if of_the_run else match[0]

        text = lzma.decompress((self._directory / f"{name}.xz").read_bytes()).decode()
        text = _UNIX_TIME.sub(unix_time, _DATE.sub(date, text))
        return text.replace(self._about["log_id"], self._log_id)


def _lines(rows):
    return "".join(f"{json.dumps(row, separators=(',', ':'))}\n" for row in rows)


def _etcd(cluster, call, **fields):
    body = {name: b64encode(value.encode()).decode() for name, value in fields.items()}
    return urllib3.request("POST", f"{cluster.etcd_url}/v3/{call}", json=body, timeout=60)


def _read_etcd(cluster):
    _etcd(cluster, "kv/put", key="/end")
    everything = {"create_request": {"key": "AA==", "range_end": "AA==", "start_revision": 1}}
    url = f"{cluster.etcd_url}/v3/watch"
    with urllib3.request("POST", url, json=everything, preload_content=False, timeout=60) as lines:
        for line in lines:
            for event in json.loads(line)["result"].get("events", ()):
                key, revision = b64decode(event["kv"]["key"]).decode(), event["kv"]["mod_revision"]
                if key == "/end":
                    yield {"revision": int(revision), "key": key, "value": {}}
                    return
                if _KEPT.match(key):
                    value = json.loads(b64decode(event["kv"].get("value", "")) or "null")
                    yield {"revision": int(revision), "key": key, "value": value}


def _config(podwake):
    return {"bootstrap.servers": podwake.given["kafka"], "log_level": 0}


def _name(podwake, topic):
    return f"{podwake.given['topic_prefix']}.{topic}"


def _partitions(topic):
    return 1 if topic in _ONE_PARTITION else PARTITIONS


def _create_topics(podwake):
    admin = AdminClient(_config(podwake))
    wanted = [NewTopic(_name(podwake, topic), _partitions(topic)) for topic in TOPICS]
    for created in admin.create_topics(wanted).values():
        created.result()
    eventually(lambda: {t.topic for t in wanted} <= admin.list_topics(timeout=30).topics.keys())


def _log_id(podwake):
    """As the release computes it. Kafka chooses the topics' ids, so it differs with each load."""
    admin, names = AdminClient(_config(podwake)), [_name(podwake, topic) for topic in TOPICS]
    described = admin.describe_topics(TopicCollection(names))
    ids = [PARTITIONS, *(described[name].result().topic_id for name in names)]
    return hashlib.sha256(",".join(map(str, ids)).encode()).hexdigest()[:16]


def _schemas():
    """By name, such as pod.v1: the header of its records, and the schema."""
    found = {}
    for file in SCHEMAS.glob("*.avsc"):
        schema = json.loads(file.read_bytes())
        mark = fingerprint(to_parsing_canonical_form(schema), "CRC-64-AVRO")
        found[file.stem] = b"\xc3\x01" + bytes.fromhex(mark), fastavro.parse_schema(schema)
    return found


def _encode(header, schema, value):
    body = BytesIO()
    fastavro.schemaless_writer(body, schema, value)
    return header + body.getvalue()


def _read_kafka(podwake):
    schemas = {header: (name, schema) for name, (header, schema) in _schemas().items()}
    consumer = Consumer(_config(podwake) | {"group.id": "dump", "enable.auto.commit": False})
    for topic in TOPICS:
        for partition in range(_partitions(topic)):
            start = TopicPartition(_name(podwake, topic), partition, 0)
            consumer.assign([start])
            for offset in range(consumer.get_watermark_offsets(start)[1]):
                message = consumer.poll(30)
                header, body = message.value()[:10], BytesIO(message.value()[10:])
                name, schema = schemas[header]
                value = fastavro.schemaless_reader(body, schema)
                # Loading must give back the very bytes, at the very offsets.
                assert message.offset() == offset
                assert _encode(header, schema, value) == message.value()
                where = {"topic": topic, "partition": partition}
                key = message.key() and message.key().decode()
                yield where | {"key": key, "schema": name, "value": value}
    consumer.close()


def _read_postgres(podwake):
    options = "--no-owner", "--rows-per-insert=1000", podwake.given["database_url"]
    lines = subprocess.check_output([tool("pg_dump"), *options], text=True).splitlines(True)
    # psql's own commands and the session's settings would tie the dump to one version of Postgres.
    return "".join(line for line in lines if not line.startswith(("\\", "SET ", "--", "\n")))
