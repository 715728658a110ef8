"""`status.nodes`: the record of what has run, in the shape that the argo CLI reads."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from graphlib import TopologicalSorter

import msgspec
from msgspec import Struct

from podwake.controllers.workflow.engine import limits, meter, names
from podwake.controllers.workflow.engine.errors import Abort
from podwake.controllers.workflow.engine.spec import Json, Parameter, TemplateRef
from podwake.controllers.workflow.engine.spec.artifacts import Artifact

PENDING = "Pending"
RUNNING = "Running"
SUCCEEDED = "Succeeded"
FAILED = "Failed"
ERROR = "Error"
SKIPPED = "Skipped"
OMITTED = "Omitted"
FAILED_OR_ERROR = (FAILED, ERROR)
FINISHED = frozenset((SUCCEEDED, FAILED, ERROR, SKIPPED, OMITTED))

_TAKES_A_SLOT = ("Pod", "Steps", "DAG")
_STARTS_PENDING = ("Pod", "Container")
_MAX_MESSAGE = 4096


class Values(Struct, rename="camel", omit_defaults=True):
    parameters: list[Parameter] = []
    result: str | None = None
    exit_code: str | None = None
    artifacts: list[Artifact] = []


class Flags(Struct, omit_defaults=True, frozen=True):
    hooked: bool = False
    retried: bool = False


class LockWait(Struct, frozen=True):
    waiting: str = ""


class Memoization(Struct, rename="camel", frozen=True):
    hit: bool
    key: str
    cache_name: str


class Node(Struct, rename="camel", omit_defaults=True, kw_only=True):
    id: str = ""
    name: str
    display_name: str = ""
    type: str
    phase: str = ""
    message: str = ""
    template_name: str = ""
    template_ref: TemplateRef | None = None
    template_scope: str = ""
    boundary: str = msgspec.field(default="", name="boundaryID")
    started_at: str | None = None
    finished_at: str | None = None
    progress: str = ""
    inputs: Values | None = None
    outputs: Values | None = None
    children: list[str] = []
    outbound_nodes: list[str] = []
    host_node_name: str = ""
    pod_ip: str = msgspec.field(default="", name="podIP")
    daemoned: bool = False
    node_flag: Flags | None = None
    synchronization_status: LockWait | None = None
    memoization_status: Memoization | None = None

    @property
    def finished(self) -> bool:
        return self.phase in FINISHED

    @property
    def waiting(self) -> bool:
        """Whether it waits for a lock."""
        return self.synchronization_status is not None and bool(self.synchronization_status.waiting)

    @property
    def fulfilled(self) -> bool:
        """Whether what follows it may start: it has finished, or is a daemon that became ready."""
        return self.daemoned or self.phase in FINISHED

    @property
    def hooked(self) -> bool:
        return self.node_flag is not None and self.node_flag.hooked

    @property
    def retried(self) -> bool:
        return self.node_flag is not None and self.node_flag.retried

    @property
    def template(self) -> str:
        return self.template_ref.template if self.template_ref else self.template_name


class Nodes:
    """The nodes of one workflow, with the counts that parallelism and failFast need."""

    def __init__(self, workflow: str, stored: Json, now: str) -> None:
        self.by_id = msgspec.convert(stored, dict[str, Node])
        self.newly_finished: list[Node] = []
        self._workflow = workflow
        self._now = now
        self._repair_after_resubmit()
        self._by_name: dict[str, Node] = {}
        self.by_boundary: defaultdict[str, list[Node]] = defaultdict(list)
        """The nodes directly inside each Steps or DAG node, by that node's ID."""
        self.active: Counter[str] = Counter()
        self.active_pods = 0
        self.has_failure: set[str] = set()
        for node in self.by_id.values():
            self._index(node)

    def __iter__(self) -> Iterator[Node]:
        return iter(self.by_id.values())

    def named(self, name: str) -> Node | None:
        return self._by_name.get(name)

    def children(self, node: Node) -> Iterator[Node]:
        return (self.by_id[child] for child in node.children)

    def add(self, node: Node, after: Iterable[Node]) -> Node:
        if len(self.by_id) >= limits.NODES:
            raise Abort(f"workflow exceeds the limit of {limits.NODES} nodes")
        node.id = names.node_id(self._workflow, node.name)
        if other := self.by_id.get(node.id):
            raise Abort(f"nodes {other.name} and {node.name} hash to the same ID; resubmit")
        node.phase = PENDING if node.type in _STARTS_PENDING else RUNNING
        node.started_at = self._now
        self.by_id[node.id] = node
        self._index(node)
        meter.charge_for(node)
        for parent in after:
            meter.charge(len(node.id))
            parent.children.append(node.id)
        return node

    def finish(self, node: Node, phase: str, message: str = "", at: str | None = None) -> Node:
        self._count(node, -1)
        node.phase, node.message = phase, message[:_MAX_MESSAGE]
        node.synchronization_status = None
        node.daemoned = False
        node.finished_at = max(at or self._now, node.started_at or "")
        self._count(node, 1)
        self.newly_finished.append(node)
        return node

    def wait(self, node: Node, lock: str, message: str) -> None:
        """Hold a node back for a lock or, if `lock` is empty, let it go on."""
        self._count(node, -1)
        node.synchronization_status, node.message = LockWait(lock) if lock else None, message
        node.phase = PENDING if lock or node.type == "Pod" else RUNNING
        self._count(node, 1)

    def daemonize(self, node: Node) -> None:
        """A daemon takes no slot of `parallelism`, or it could block the steps that it serves."""
        self._count(node, -1)
        node.daemoned = True

    def finish_all(self, nodes: Iterable[Node], phase: str, message: str) -> None:
        for node in nodes:
            if not node.finished:
                self.finish(node, phase, message)

    def attempts(self, retry: Node) -> list[Node]:
        prefix = f"{retry.name}("
        return [n for n in self.children(retry) if n.retried and n.name.startswith(prefix)]

    def items(self, group: Node, step: str) -> dict[int, Node]:
        """The existing item nodes of the looped step whose node name is `step`, by index."""
        meter.tick()
        prefix = f"{step}("
        found = (n for n in self.children(group) if n.name.startswith(prefix))
        return {int(n.name[len(prefix) :].partition(":")[0]): n for n in found}

    def outbound(self, node: Node) -> list[Node]:
        """The nodes that end `node`, of which its successors become children."""
        meter.tick()
        last: Iterable[Node] = ()
        if node.type == "Retry":
            last = self.attempts(node)[-1:]
        elif node.type == "TaskGroup":
            last = self.items(node, node.name).values()
        return self.outbounds(last) or [self.by_id[n] for n in node.outbound_nodes] or [node]

    def outbounds(self, nodes: Iterable[Node]) -> list[Node]:
        return list({out.id: out for node in nodes for out in self.outbound(node)}.values())

    def in_handler(self, node: Node) -> bool:
        """Whether the node is an exit handler or runs inside one."""
        for _ in range(limits.DEPTH + 1):
            if node.hooked or node.boundary not in self.by_id:
                break
            node = self.by_id[node.boundary]
        return node.hooked

    def update_progress(self) -> str:
        """Set each node's progress, and return the workflow's."""
        leaves = [node for node in self if node.type in ("Pod", "Suspend")]
        # Branches of a DAG rejoin, so adding up the children's counts would count a leaf twice.
        # Each node gets the set of leaves below it instead, as a bit mask.
        reach = {node.id: 1 << bit for bit, node in enumerate(leaves)}
        done = sum(reach[node.id] for node in leaves if node.phase == SUCCEEDED)
        parents = {node.id: node.children for node in self if node.children}
        edges = {id_: [c for c in children if c in parents] for id_, children in parents.items()}
        for id_ in TopologicalSorter(edges).static_order():
            mask = reach.get(id_, 0)
            for child in parents[id_]:
                mask |= reach.get(child, 0)
            reach[id_] = mask
            self.by_id[id_].progress = f"{(mask & done).bit_count()}/{mask.bit_count()}"
        for node in leaves:
            node.progress = "1/1" if node.phase == SUCCEEDED else "0/1"
        return f"{done.bit_count()}/{len(leaves)}"

    def _index(self, node: Node) -> None:
        self._by_name[node.name] = node
        self.by_boundary[node.boundary].append(node)
        self._count(node, 1)

    def _count(self, node: Node, change: int) -> None:
        if node.phase in FAILED_OR_ERROR:
            if not node.retried and not node.hooked:
                self.has_failure.add(node.boundary)
        elif not node.fulfilled and node.type in _TAKES_A_SLOT and not node.waiting:
            self.active[node.boundary] += change
            if node.type == "Pod":
                self.active_pods += change

    def _repair_after_resubmit(self) -> None:
        """Repair the nodes that `argo resubmit --memoized` leaves.

        That command makes every node Pending except the pods that succeeded, and removes the start
        time of the pods that failed. Drop the failed pods and their descendants, as `argo retry`
        does, so that they run again.
        """
        to_remove = [n.id for n in self if n.type == "Pod" and not n.started_at]
        while to_remove:
            if gone := self.by_id.pop(to_remove.pop(), None):
                to_remove += gone.children
        for node in self:
            if node.children:
                node.children = [id_ for id_ in node.children if id_ in self.by_id]
            if node.phase == PENDING and node.type == "Skipped":
                node.phase = SKIPPED
            elif node.phase == PENDING and node.type not in _STARTS_PENDING and not node.waiting:
                node.phase, node.finished_at, node.outbound_nodes = RUNNING, None, []
            elif node.outbound_nodes:
                node.outbound_nodes = [id_ for id_ in node.outbound_nodes if id_ in self.by_id]
