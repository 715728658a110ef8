"""Asks podwake's history questions in this process, and writes histories for it to be asked."""

import time
from collections import defaultdict
from contextlib import contextmanager
from itertools import count
from types import SimpleNamespace

import msgspec
import psycopg
import pytest
from msgspec import structs

from podwake.explain import causes, queries
from podwake.history.service import History
from podwake.kinds.base import Requirement
from podwake.kinds.budget import Budget
from podwake.kinds.node import Node
from podwake.kinds.pod import Pod
from podwake.kinds.registry import KINDS
from podwake.model.entries import Marker
from podwake.model.view import View
from podwake.runtime.loop.journal import Journal
from podwake.settings import Settings
from podwake.store import cause_queue, tables
from podwake.store.database import Database
from podwake.store.ownership import Ownership
from podwake.store.past import snapshot
from tests.support.servers import fresh_database
from tests.support.waiting import eventually


class LatestPast:
    """A `Past` that takes a new snapshot for each read, so that a test can keep it and poll it."""

    def __init__(self, database):
        self._database = database

    def __getattr__(self, method):
        def read(*args, **options):
            with snapshot(self._database) as past:
                return getattr(past, method)(*args, **options)

        return read


def ask(context, request):
    """The answer as a remote caller would get it, which must be just what a local one gets."""
    answer = queries.ask(context, request)
    encoded = msgspec.json.encode(answer)
    decoded = queries.decode(request, encoded)
    assert decoded == answer and msgspec.json.encode(decoded) == encoded
    return decoded


def caught_up(podwake):
    """A `QueryContext` whose past holds all that has happened so far."""
    past, now = LatestPast(Database(podwake.settings)), time.time()
    eventually(lambda: past.extent().fresh_at >= now)
    return queries.new_context(past, time.time(), 300)


class Story:
    """Feeds made-up changes to the real history controller. Its clock starts two hours ago."""

    def __init__(self, url):
        self.url, self.database = url, Database(Settings(database_url=url))
        self.database.migrate()
        self.now = int(time.time()) - 7200
        self.journal = Journal("history", 0, lambda: None)
        self._store = Ownership(self.database, "history", "test")
        self._view, self._numbers = View(), count(1)
        self._history = History(
            SimpleNamespace(
                partition=0,
                journal=self.journal,
                settings=None,
                context=SimpleNamespace(log_id="log", clock=lambda: self.now),
                cursor=SimpleNamespace(handled=defaultdict(int), lost_since={}),
            )
        )

    def wait(self, seconds):
        self.now += seconds

    def add(self, cls, name, owner=None, **fields):
        fields = {"namespace": "" if cls is Node else "shop", "created_at": self.now} | fields
        if owner:
            fields |= {"owner_api": "apps/v1", "owner_kind": owner.kind}
            fields |= {"owner_name": owner.name, "owner_uid": owner.uid}
        return self._see(cls(name=name, uid=f"uid-{next(self._numbers)}", **fields))

    def node(self, name="n1", **fields):
        return self.add(Node, name, **{"ready": True, "ready_at": self.now} | fields)

    def pod(self, name, owner=None, app="web", **fields):
        usual = {"node": "n1", "phase": "Running", "ready": True, "labels": {"app": app}}
        return self.add(Pod, name, owner, **usual | fields)

    def selecting(self, cls, name, owner=None, app="web", **fields):
        return self.add(cls, name, owner, selector=(Requirement("app", "In", (app,)),), **fields)

    def budget(self, name, expected, desired, healthy, **fields):
        status = {"expected_pods": expected, "desired_healthy": desired, "current_healthy": healthy}
        allowed = max(0, healthy - desired)
        return self.selecting(Budget, name, disruptions_allowed=allowed, **status, **fields)

    def change(self, thing, **fields):
        return self._see(structs.replace(self._view.kinds[thing.kind][thing.uid], **fields))

    def terminate(self, pod, **fields):
        return self.change(pod, deletion_at=self.now + 30, deletion_grace=30, **fields)

    def delete(self, thing):
        return self._see(self._view.kinds[thing.kind][thing.uid], deleted=True)

    def lose(self, pod, seconds):
        """A list finds the pod gone, after a gap."""
        since = self.now
        self.wait(seconds)
        change = self._view.apply(self._view.pods[pod.uid], True, self.now)
        change.listed, change.since = True, since
        self._history.changed(change, None)
        self._history.listed(Marker(1, self.now, "END", pod.kind, "EXPIRED", 0, since), 0, None)

    def context(self, fresh_at=None):
        """Commits what was told so far."""
        (left,) = self._store.take([0], 1)
        for kind in KINDS:
            self.journal.append(tables.recordings, {"kind": kind, "since": 0, "projection": 1})
        batch, _ = self.journal.cut()
        batch.head = {"service": "history", "partition": 0, "token": left.token, "commits": 1}
        batch.head["fresh_at"] = fresh_at or self.now
        self._store.commit([batch])
        return queries.new_context(LatestPast(self.database), self.now, 30)

    def ask(self, request, **options):
        return ask(self.context(**options), request)

    def _see(self, state, deleted=False):
        number = next(self._numbers)
        state = structs.replace(state, revision=number)
        self._history.changed(self._view.apply(state, deleted, self.now, number), None)
        return state


def store_causes(story):
    """Commits the story, works off the queue of causes, and returns a `QueryContext`."""
    context = story.context()
    while cause_queue.work(story.database, causes.examiner):
        pass
    return context


@contextmanager
def new_story(postgres):
    story = Story(fresh_database(postgres))
    yield story
    story.database.engine.dispose()
    with psycopg.connect(postgres, autocommit=True) as connection:
        connection.execute(f"DROP DATABASE {story.url.rpartition('/')[2]} WITH (FORCE)")


@pytest.fixture
def story(postgres):
    with new_story(postgres) as made:
        yield made
