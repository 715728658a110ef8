"""Adds to the answer about a pod with no node what podwake's own filter makes of it."""

from podwake.explain.answer import Fact
from podwake.explain.placement.cluster import UNRECORDED, Cluster
from podwake.explain.placement.demand import demand, unjudged
from podwake.explain.placement.fit import Fit, describe
from podwake.explain.placement.records import Records
from podwake.kinds.node import Node
from podwake.kinds.pod import Pod
from podwake.kinds.quantities import written
from podwake.model.past import Past


def fit_facts(past: Past, pod: Pod, at: float) -> list[Fact]:
    """The scheduler's own counts date from its last attempt. These are of the cluster at `at`."""
    if not (past.sees(Pod) and past.sees(Node)):
        return []
    records = Records(past, at)
    claims = records.claims_of([pod]).get(pod.uid, [])
    if pod.spec is None or not records.nodes or unjudged(pod.spec, all(claims)):
        return []
    wanted = demand(pod.namespace, pod.labels, pod.spec, [v for _, v in filter(None, claims)])
    cluster = Cluster(records)
    fit = Fit(cluster, wanted)
    if node := next(fit.nodes({}), None):
        return [Fact(f"by the recorded rules it fits {node.name} now", uid=node.uid)]
    if (refusals := fit.refusals({}))[UNRECORDED]:
        return []
    facts = [Fact(f"by the recorded rules it fits nowhere: {describe(refusals)}")]
    for name, amount in wanted.requests.items():
        if refusals[f"short of {name}"]:
            nodes = cluster.eligible(wanted.rules, lambda _: True)
            most, best = max(((cluster.free(n) or {}).get(name, 0), n.name) for n in nodes)
            text = f"it needs {written(name, amount)} of {name} in all"
            facts.append(Fact(f"{text}; {best} has the most free, {written(name, max(0, most))}"))
    return facts
