"""What the runtime promises controllers, and what it relies on them for."""

from collections.abc import Mapping
from dataclasses import replace
from enum import Enum
from functools import partial

import pytest

from podwake.controllers.disruption.index import Tally
from podwake.controllers.replica.service import SERVICE, Replica
from podwake.runtime.api import Put
from podwake.runtime.loop.shard import Shard
from podwake.store import tables
from tests.simulation.scenario import answer, explore, simulate
from tests.simulation.test_orderings import Budgets, Cleanups, Replicas
from tests.simulation.test_workflows import Workflows


def contents(value):
    """A deep copy as plain data, so that objects with no `__eq__` compare by what they hold."""
    if isinstance(value, str | bytes | int | float | Enum | Shard | None):
        return value
    if isinstance(value, partial):
        return value.func, contents(value.args)
    if isinstance(value, Mapping):
        return {key: contents(item) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return set(value)
    if isinstance(value, list | tuple):
        return [*map(contents, value)]
    names = getattr(value, "__struct_fields__", None) or getattr(value, "__slots__", None)
    names = names or getattr(value, "__dict__", ())
    if isinstance(value, Tally):
        names = set(names) - {"scale"}  # a cache, which `decide` may fill
    return {name: contents(getattr(value, name)) for name in names} or repr(value)


@pytest.mark.parametrize("scenario", [Replicas, Budgets, Cleanups, Workflows])
def test_decide_is_pure(scenario):
    repeatable, harmless, effects = set(), set(), []

    class Checked(scenario.service.controller):
        def decide(self, *given):
            before = contents((self, given))
            first, second = super().decide(*given), super().decide(*given)
            repeatable.add(contents(first) == contents(second))
            harmless.add(contents((self, given)) == before)
            effects.extend(first.effects)
            return second

    service = replace(scenario.service, controller=Checked)
    explore(type("Checking", (scenario,), {"service": service}), 4)
    assert effects
    assert repeatable == harmless == {True}


async def start(controller=Replica):
    service = replace(SERVICE, controller=controller)
    scenario = type("Scenario", (Replicas,), {"service": service})(b"")
    scenario.set_up()
    await scenario.converge()
    return scenario


def scale(scenario, name, replicas):
    scenario.cluster.patch("ReplicaSet", name, {"spec": {"replicas": replicas}})


@pytest.mark.parametrize("where", ["decide", "decide after a read", "after", "note"])
def test_a_key_that_its_controller_fails_on_is_set_aside_and_others_go_on(where):
    broken = set()

    class Faulty(Replica):
        def decide(self, key, now, memory, live):
            failing = where == "decide" or (where == "decide after a read" and live.outcomes)
            if key in broken and failing:
                raise ValueError
            verdict = super().decide(key, now, memory, live)
            if key in broken and where == "note":
                return verdict._replace(notes=[Put("no such table", {})])
            return verdict

        def after(self, key, *given):
            if key in broken and where == "after":
                raise ValueError
            return super().after(key, *given)

    async def play():
        scenario = await start(Faulty)

        def findings():
            rows = scenario.store.rows[tables.findings].values()
            return [(row["rule"], row["name"]) for row in rows if not row["closed_at"]]

        broken.add(scenario.owners["steady"]["metadata"]["uid"])
        for name in scenario.owners:
            scale(scenario, name, 3)
        await answer(scenario, seconds=3)
        assert findings() == [("set-aside", "steady")]
        assert [len(scenario.active(name)) for name in ("steady", "scaled")] == [2, 3]
        broken.clear()
        await answer(scenario, seconds=6)
        assert findings() == []
        assert len(scenario.active("steady")) == 3

    simulate(play)


def test_a_key_that_was_decided_during_a_brief_pause_in_enforcing_is_decided_again():
    async def play():
        scenario = await start()
        gate = scenario.workers[0].gate
        scale(scenario, "scaled", 3)
        scenario.catch_up()
        await scenario.loop.rest()
        gate.closed = lambda: "the API server does not answer"
        while scenario.loop.calls:  # the pause ends before the worker's next refresh
            scenario.loop.calls.pop(0).reply()
            await scenario.loop.rest()
        gate.closed = str
        await answer(scenario, seconds=2)
        assert len(scenario.active("scaled")) == 3

    simulate(play)


def test_a_status_write_that_changes_nothing_is_not_repeated_in_a_loop():
    """A mutating admission policy can undo a write, and the server then answers 200."""

    async def play():
        scenario = await start()
        scale(scenario, "scaled", 2)
        scenario.cluster.patch = lambda kind, name, patch: scenario.cluster.objects[kind][name]
        await answer(scenario, seconds=2)

    simulate(play)


def test_a_new_owner_gets_its_pods_although_listing_pods_is_slow():
    async def play():
        scenario = await start()
        serve = scenario.cluster.serve

        def serve_slowly(method, path, body, params):
            if method == "GET" and path.endswith("/pods"):
                scenario.loop.now += 15
            return serve(method, path, body, params)

        scenario.cluster.serve = serve_slowly
        scenario.owners["new"] = scenario.replica_set("new", 1)
        await answer(scenario, seconds=1)
        assert len(scenario.active("new")) == 1

    simulate(play)
