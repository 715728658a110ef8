"""A cluster's present state in memory, to ask drain questions about."""

from msgspec import structs

from podwake.controllers.disruption import rules
from podwake.controllers.disruption.index import Index
from podwake.explain import queries
from podwake.explain.drain.why import WhyDrain
from podwake.explain.placement.node_rules import HOSTNAME, ZONE
from podwake.kinds.base import Requirement
from podwake.kinds.budget import Budget
from podwake.kinds.node import Node
from podwake.kinds.pod import Pod
from podwake.kinds.pod_spec import ContainerSpec, PodSpec, PodTerm, Spread
from podwake.kinds.registry import KINDS
from podwake.kinds.template import Template
from podwake.kinds.workload import ReplicaSet
from podwake.model import selectors
from podwake.model.past import Extent, Recording
from tests.support.objects import NOW, Cluster, make
from tests.support.past import ask


def app(name):
    return (Requirement("app", "In", (name,)),)


def spec(cpu=0, **more):
    return PodSpec(containers=(ContainerSpec("app", requests={"cpu": cpu}),), **more)


def term(name, key=HOSTNAME, **more):
    return (PodTerm(key, app(name), **more),)


def spread(name, key=ZONE, **more):
    return (Spread(key, selector=app(name), **more),)


class World:
    """It is its own `Past`."""

    def __init__(self):
        self.objects, self.fresh_at, self.refused = {}, NOW, []

    def put(self, thing, **changes):
        self.objects[thing.kind, thing.uid] = thing = structs.replace(thing, **changes)
        return thing

    def node(self, name, cpu=4000, zone="a", labels=None, **fields):
        usual = {"namespace": "", "ready": True, "allocatable": {"cpu": cpu, "pods": 110}}
        labels = {HOSTNAME: name, ZONE: zone} | (labels or {})
        return self.put(make(Node, name, labels=labels, **usual | fields))

    def pod(self, name, node, owner=None, **fields):
        usual = {"phase": "Running", "ready": True, "spec": spec(), "created_at": NOW - 9000}
        return self.put(make(Pod, name, owner, node=node, **usual | fields))

    def workload(self, name, nodes, pod=None, kind=ReplicaSet, budget=None, **fields):
        """With a pod on each of the nodes, named `NAME-0` and on, and perhaps a budget."""
        pod, labels = pod or spec(), {"app": name}
        usual = {"replicas": len(nodes), "ready_replicas": len(nodes), "template": Template(pod)}
        owner = make(kind, name, selector=app(name), template_labels=labels, **usual | fields)
        for number, node in enumerate(nodes):
            self.pod(f"{name}-{number}", node, owner, labels=labels, spec=pod)
        if budget is not None:
            self.budget(name, max_unavailable=budget)
        return self.put(owner)

    def change(self, name, kind=Pod, **changes):
        return self.put(self.objects[kind.kind, name], **changes)

    def budget(self, name, **fields):
        return self.put(make(Budget, name, uid=f"pdb-{name}", **{"selector": app(name)} | fields))

    def ask(self, request):
        """First gives each budget the status that the disruption controller would."""
        kinds = "Pod", "PodDisruptionBudget", "ReplicaSet", "StatefulSet", "Deployment"
        index = Cluster(Index, *(o for o in self.objects.values() if o.kind in kinds)).index
        for tally in index.tallies.values():
            if status := rules.assess(index, tally, rules.Given(120, NOW), NOW).status:
                numbers = {"expected_pods": status.expected, "desired_healthy": status.desired}
                numbers |= {
                    "current_healthy": status.healthy,
                    "disruptions_allowed": status.allowed,
                }
                self.put(tally.budget, **numbers)
        return ask(queries.new_context(self, float(NOW), 30), request)

    def drain(self, *nodes, **options):
        return self.ask(WhyDrain([*nodes] or ["n1"], **options))

    def states(self, where, at=None, limit=None, selectors=((),)):
        found = [one for one in self.objects.values() if _selected(one, where, selectors)]
        return sorted(found, key=lambda one: (one.namespace, one.name))

    def cluster(self):
        return "cluster"

    def cluster_name(self):
        return ""

    def sees(self, kind):
        return True

    def extent(self):
        return Extent(1.0, float(self.fresh_at), {})

    def recordings(self):
        return [Recording(kind, 0, 1) for kind in KINDS]

    def refused_evictions(self, *_):
        return self.refused

    def gaps(self, *_):
        return []

    findings = gaps


def _selected(thing, where, some):
    if not isinstance(thing, where.kind):
        return False
    if where.repelling:
        return thing.spec and any(t.topology_key != HOSTNAME for t in thing.spec.pod_anti_affinity)
    conditions = (
        (thing.namespace, where.namespaces),
        (thing.name, where.names),
        (thing.uid, where.uids),
        (thing.owner_uid, where.owners),
        (getattr(thing, "node", ""), where.nodes),
    )
    wanted = all(allowed is None or value in allowed for value, allowed in conditions)
    return wanted and any(selectors.matches(one, thing.labels) for one in some)


def two_nodes():
    world = World()
    world.node("n1")
    world.node("n2")
    return world


def outcome(answer):
    return answer.verdict, *(obstacle.problem for obstacle in answer.obstacles)
