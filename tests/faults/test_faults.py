"""Faults change nothing: no surplus pod, wrong deletion, exceeded budget or repeated step,
and no mutex held twice, schedule fired twice, or artifact lost or left behind.
"""

import os
import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from tests.faults.artifacts import ArtifactChurn, ArtifactJudge, Bucket
from tests.faults.faults import FAULTS, OVERLAPPING
from tests.faults.world import World
from tests.support.waiting import eventually

RESTORE = "restore_etcd"
# These faults run alone: wiping Postgres also erases the gaps that other faults recorded.
ALONE = RESTORE, "wipe_postgres"
EXERCISED = {"steps", "holders", "firings", "collections", "evictions"}
EXERCISED |= {"deleted scaled", "deleted doomed"}
# A restore shows only while etcd's revision is still below the one that ingest last saw.
REVISIONS_UNDONE = 200


class Trial:
    def __init__(self, world, churn, rng):
        self._world, self._churn, self._rng = world, churn, rng
        self.judge = ArtifactJudge(world, churn)

    def round(self, *names):
        """Inject these faults under churn, with no recovery between them, and then judge."""
        print(time.strftime("%X"), *names, end=": ", flush=True)
        began = time.monotonic()
        together = [name for name in names if name in OVERLAPPING]
        seeds = [self._rng.random() for _ in together]
        with ThreadPoolExecutor(len(OVERLAPPING)) as pool:
            list(pool.map(self._inject, together, map(random.Random, seeds)))
        for name in (name for name in names if name not in OVERLAPPING):
            time.sleep(self._rng.uniform(0.2, 1))
            self._inject(name, self._rng)
            self._world.wait_until_started()
        injected = time.monotonic()
        with self._churn.paused():
            self.judge.settle()
        print(
            f"{injected - began:.0f} s, settled in {time.monotonic() - injected:.0f} s", flush=True
        )

    def unexercised(self):
        """What the judge has yet to see. The churn is random, so it gets more time if need be."""
        self.judge.audit()
        if missing := EXERCISED - set(+self.judge.seen):
            time.sleep(3)
            self.round()
        return missing

    def _inject(self, name, rng):
        time.sleep(rng.random() if name in OVERLAPPING else 0)
        self._restore_etcd() if name == RESTORE else FAULTS[name](self._world, rng)

    def _restore_etcd(self):
        world = self._world
        restored = "SELECT count(*) FROM gaps WHERE reason = 'restored' AND kind = 'Pod'"
        with self._churn.paused():
            self.judge.settle()
            world.back_up_etcd()
            backed_up = self.judge.revision()
        eventually(lambda: self.judge.revision() > backed_up + REVISIONS_UNDONE, timeout=120)
        with self._churn.paused():
            self.judge.settle()
            before = world.podwake.sql(restored)
            world.restore_etcd()
            self.judge.begin()
            eventually(lambda: world.podwake.sql(restored) > before, timeout=120)
            world.start_nodes()


@contextmanager
def trial(directory, seed):
    with World(directory, Bucket(), combined=seed % 2 == 0) as world:
        churn = ArtifactChurn(world.api, random.Random(seed))
        running = Trial(world, churn, random.Random(seed))
        running.judge.settle()
        with churn:
            yield running
            eventually(running.unexercised, set(), timeout=300)
        assert world.errors() == []
    print(dict(running.judge.seen), len(running.judge.given_up), "workflows given up")


@pytest.mark.timeout(1000)
def test_each_fault_once(tmp_path):
    names = [name for name in FAULTS if name not in ALONE]
    with trial(tmp_path, seed=1) as running:
        for start in range(0, len(names), 5):
            running.round(*names[start : start + 5])
        for name in ALONE:
            running.round(name)


@pytest.mark.long
def test_two_hundred_faults(tmp_path):
    seed = int(os.environ.get("PODWAKE_TEST_SEED", 2))
    rng, injected = random.Random(seed), 0
    wanted = int(os.environ.get("PODWAKE_TEST_FAULTS", 200))
    with trial(tmp_path, seed) as running:
        while injected < wanted:
            names = rng.sample([*FAULTS, RESTORE], k=min(rng.randint(1, 8), wanted - injected))
            for name in (name for name in names if name in ALONE):
                running.round(name)
            if others := [name for name in names if name not in ALONE]:
                running.round(*others)
            injected += len(names)
