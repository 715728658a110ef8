"""The same histories under kube-controller-manager and under podwake end in the same states."""

import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import histories
from tests.support.api import Api
from tests.support.cluster import TWINS
from tests.support.histories import BUDGET, NODES, History, name_of
from tests.support.waiting import eventually

CONTROLLERS = "replica", "node-cleanup", "disruption"


@pytest.fixture
def cluster(new_cluster):
    return new_cluster(controllers=["garbagecollector"], audited=False)


class Match:
    """Plays histories in step. The built-in controllers' cluster comes first."""

    def __init__(self, clusters, seeds, patience):
        self.apis = [Api(cluster) for cluster in clusters]
        self.nodes = list(NODES)
        self.compared = 0
        self._patience = patience
        self._beacon = False
        for api in self.apis:
            for node in NODES:
                api.node(node)
            api.pod("beacon", {"app": "beacon"})
            api.budget("beacon", {"app": "beacon"}, minAvailable=0)
        self.histories = [History(seed, self.apis) for seed in seeds]

    def play(self, move):
        self._each(move)
        self._settle()

    def lose_node(self, how):
        """Its pods are evicted as a tainted node's are, unless the node itself is deleted."""
        node = self.nodes.pop()

        def on_node(seen):
            return [pod for pod in seen["Pod"] if pod["spec"].get("nodeName") == node]

        def evict(history):
            for api, seen in zip(history.apis, history.seen, strict=True):
                for pod in on_node(seen):
                    api.delete("Pod", name_of(pod))

        assert any(on_node(history.seen[0]) for history in self.histories)
        if how == "deleted":
            for api in self.apis:
                api.delete("Node", node)
        else:
            self._each(evict)
            for api in self.apis:
                api.set_node_ready(node, False)
                api.out_of_service(node)
        self._until(lambda history: [name_of(p) for s in history.seen for p in on_node(s)])
        self._settle()

    def _settle(self):
        def unrest(history):
            return "".join(map(histories.unrest, history.seen))

        self._until(unrest)
        self._each(lambda history: history.start_new_pods(self.nodes))
        self._flash_beacon()
        self._each(_recalculate_budgets)
        self._flash_beacon()
        self._until(lambda history: unrest(history) or _difference(history))
        self.compared += len(self.histories)
        print(f"{self.compared} settled states agree", flush=True)

    def _flash_beacon(self):
        """Wait until both disruption controllers have got through all that came before."""
        self._beacon = lit = not self._beacon
        for api in self.apis:
            api.set_ready("beacon", lit)
        for api in self.apis:
            eventually(
                lambda api=api: api.budget_status("beacon"), (1, 0, lit, lit), self._patience
            )

    def _each(self, do):
        with ThreadPoolExecutor(4) as threads:
            list(threads.map(do, self.histories))

    def _until(self, trouble):
        deadline = time.monotonic() + self._patience
        while True:
            surveys = [histories.survey(api) for api in self.apis]
            for history in self.histories:
                history.seen = [survey[history.namespace] for survey in surveys]
            left = [(h.namespace, found, h.told) for h in self.histories if (found := trouble(h))]
            if not left:
                return
            assert time.monotonic() < deadline, "\n".join(map(repr, left[:5]))
            time.sleep(0.1 + len(self.histories) / 200)


def _recalculate_budgets(history):
    """The built-in controller misses relabels and scale changes, so touch its budgets. Only its."""
    note = {"metadata": {"annotations": {"touched": str(time.time())}}}
    for budget in history.seen[0][BUDGET]:
        history.apis[0].patch(BUDGET, name_of(budget), note)


def _difference(history):
    theirs, ours = map(histories.settled_state, history.seen)
    both = {key: (theirs.get(key), ours.get(key)) for key in theirs.keys() | ours.keys()}
    return {key: pair for key, pair in both.items() if pair[0] != pair[1]}


@pytest.mark.parametrize(
    ("seeds", "rounds", "losses"),
    [
        pytest.param(range(6), [8], ["out of service"], id="few"),
        pytest.param(
            range(100, 300), [4, 4, 4], ["out of service", "deleted", None],
            id="many", marks=pytest.mark.long,
        ),
    ],
)  # fmt: skip
def test_settled_states_agree(new_cluster, install, cluster, seeds, rounds, losses):
    # With one partition, the beacon's change is read after every change before it.
    podwake = install(enforce=",".join(CONTROLLERS), partitions=1, stale_after="10m")
    podwake.start("ingest", *CONTROLLERS)
    built_in = new_cluster(controllers=["garbagecollector", *TWINS], audited=False)
    for controller in CONTROLLERS:
        podwake.wait_for(controller, "enforcing")
    match = Match([built_in, cluster], seeds, patience=60 + 5 * len(seeds))
    match.play(History.begin)
    for count, loss in zip(rounds, losses, strict=True):
        for _ in range(count):
            match.play(History.move)
        if loss:
            match.lose_node(loss)
    moves = sum((history.moves for history in match.histories), Counter())
    print(f"{len(seeds)} histories: {dict(moves.most_common())}")
    assert moves.total() == len(seeds) * sum(rounds)
