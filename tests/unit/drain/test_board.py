"""The board of all nodes."""

import pytest
from msgspec import structs

from podwake.explain.drain import board
from podwake.explain.drain.board import DrainBoard
from podwake.kinds.node import Node, Taint
from tests.support.objects import NOW
from tests.unit.drain.world import World, spec

UNREACHABLE = "node.kubernetes.io/unreachable"


def test_the_board_and_each_node_give_one_answer():
    world = World()
    for name in "held", "pair", "finalized":
        world.node(name, unschedulable=True)
    for name in "finished", "lost":
        world.node(
            name, ready=False, ready_at=NOW - 900, taints=(Taint(UNREACHABLE, "NoSchedule"),)
        )
    held = world.pod("held", "held", finalizers=("example.com/x",), deletion_at=NOW - 600)
    world.put(structs.replace(held, name="live", uid="live", node="finalized", deletion_at=0))
    world.workload("web", ["pair", "pair"], budget=1)
    world.pod("done", "finished", phase="Succeeded")
    world.pod("lost", "lost")
    found = {row.node.name: row.verdict for row in world.ask(DrainBoard()).nodes}
    assert found == {name: world.drain(name).verdict for name in found}
    assert found == dict.fromkeys(("held", "lost", "pair"), "blocked") | {
        "finalized": "uncertain",
        "finished": "clear",
    }
    assert "would hang: shop/held, held by the finalizer" in world.drain("held").conclusion
    assert world.drain("held", "lost", skip_wait_for_delete_timeout=60).verdict == "clear"


def test_the_board_has_totals_and_the_worst_first_across_pages():
    world = World()
    for number in range(63):
        world.node(f"n{number:02}")
    world.workload("db", ["n55", "n60", "n62"], budget=0)
    pages = [world.ask(DrainBoard())]
    while pages[-1].after:
        pages.append(world.ask(DrainBoard(after=pages[-1].after)))
    names = [row.node.name for page in pages for row in page.nodes]
    assert names[:4] == ["n55", "n60", "n62", "n00"] and len(names) == len(set(names)) == 63
    assert (pages[-1].totals["blocked"], pages[-1].totals["clear"]) == (3, 60)
    found = world.ask(DrainBoard(verdict="blocked", containing="n6"))
    assert [row.node.name for row in found.nodes] == ["n60", "n62"]


@pytest.fixture
def large(monkeypatch):
    for name, limit in ("_SMALL_CLUSTER", 5), ("_PODS", 6), ("_READ_AT_ONCE", 3):
        monkeypatch.setattr(board, name, limit)
    world = World()
    names = [world.node(f"n{number:02}").name for number in range(20)]
    world.workload("web", names, budget=1)
    world.workload("db", ["n17", "n18"], budget=0)
    world.change("n19", Node, unschedulable=True)
    return world


def test_a_large_board_has_the_surely_blocked_first_and_the_unranked_last(large):
    first = large.ask(DrainBoard(limit=3))
    rest = large.ask(DrainBoard(after=first.after))
    rows = {row.node.name: row for row in first.nodes + rest.nodes}
    assert [*rows][:9] == ["n17", "n18", "n00", "n01", "n02", "n03", "n04", "n19", "n05"]
    assert len(rows) == 20
    assert (first.totals["blocked"], first.totals["clear"], first.unranked) == (2, 6, 12)
    for name, row in rows.items():
        page = large.drain(name)
        assert (row.verdict, row.obstacles) == (page.verdict, page.obstacles)
    assert [row.node.name for row in large.ask(DrainBoard(after="n15")).nodes] == ["n16"]
    whole = large.ask(DrainBoard(limit=0))
    assert (whole.totals["blocked"], whole.totals["clear"], whole.unranked) == (2, 18, 0)
    named = large.ask(DrainBoard(containing="n12"))
    assert (named.totals["clear"], named.unranked) == (1, 0)


def test_a_stale_board_is_uncertain_of_every_node(large):
    large.fresh_at = NOW - 600
    found = large.ask(DrainBoard())
    assert (found.totals["uncertain"], found.unranked) == (20, 0)
    assert {row.verdict for row in found.nodes} == {"uncertain"}


def test_a_board_stops_searching_at_its_limit(monkeypatch):
    monkeypatch.setattr(board, "_STEPS", 1)
    world = World()
    for name in "n1", "n2":
        world.node(name)
        world.workload(name, [name, name], spec(2000), budget=1)
    found = world.ask(DrainBoard())
    assert (found.totals["blocked"], found.unranked) == (1, 1)
