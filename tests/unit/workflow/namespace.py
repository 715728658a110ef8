"""Several workflows that share a namespace's objects and locks."""

from dataclasses import replace

from podwake.controllers.workflow.engine.advance import is_completed
from podwake.controllers.workflow.engine.cluster_state import LOCK_HOLDERS, ResourceRef
from podwake.controllers.workflow.engine.lock_holders import census, of_pod, of_workflow
from podwake.controllers.workflow.lock_queue import LockQueues
from tests.unit.workflow.world import START, World


class Member(World):
    def complete(self, cluster):
        space = self.space
        workflows = [of_workflow(flow.workflow) for flow in space.flows.values()]
        every = *space.flows.values(), *space.deleted
        pods = [of_pod(flow.manifests[node]) for flow in every for node in flow.live]
        self.available[LOCK_HOLDERS] = census(self.name, workflows, pods, space.now)
        return replace(
            cluster, lock_places=space.queues.places(self.name), write_problems=space.problems
        )


class Namespace:
    """As in the controller, a workflow gets a pass only when something wakes it."""

    def __init__(self):
        self.flows, self.objects, self.problems, self.writes = {}, {}, {}, []
        self.now, self.woken, self.deleted = START, set(), []
        self.queues = LockQueues(self.woken.add)

    def put(self, kind, name, metadata=(), **fields):
        meta = {"uid": f"uid-{name}", "resourceVersion": "1", **dict(metadata)}
        self.objects[ResourceRef(kind, name)] = {**fields, "metadata": meta}

    def submit(self, name, main, *templates, **spec):
        flow = self.flows[name] = Member(main, *templates, **spec)
        flow.space, flow.name, flow.available = self, name, self.objects
        created = f"2023-11-14T22:13:{len(self.flows):02}Z"
        flow.workflow["metadata"] |= {"name": name, "uid": name, "creationTimestamp": created}
        self.woken.add(name)
        return flow

    def delete(self, name):
        self.deleted.append(self.flows.pop(name))
        self.queues.leave(name, 0)

    def settle(self, *woken, seconds=0):
        self.now += seconds
        self.woken.update(woken)
        for _ in range(200):
            due = (
                n for n, f in self.flows.items() if n in self.woken or f.plan.wake_at <= self.now
            )
            if (name := next(due, None)) is None:
                return self
            self.advance(name)
        raise AssertionError("the passes never end")

    def advance(self, name):
        self.woken.discard(name)
        flow = self.flows[name]
        flow.now = self.now
        self.queues.update(name, flow.advance().plan.lock_use)
        for verb, ref, body in flow.plan.object_writes:
            self.writes.append((verb, ref.name))
            if ref not in self.problems:
                self._write(verb, ref, body)
                self.woken.add(name)

    def _write(self, verb, ref, body):
        if verb == "create":
            self.put(ref.kind, ref.name, **body)
        elif verb == "patch":
            for part, fields in body.items():
                self.objects[ref].setdefault(part, {}).update(fields)
        elif self.objects[ref]["metadata"].get("finalizers"):
            self.objects[ref]["metadata"]["deletionTimestamp"] = "now"
        else:
            del self.objects[ref]

    @property
    def live(self):
        return [node for flow in self.flows.values() for node in flow.live]

    def finish(self, *nodes, code=None):
        for node in nodes:
            flow = next(flow for flow in self.flows.values() if node in flow.pods)
            self.woken.add(flow.finish(node, code).name)
        return self.settle()

    def run(self):
        """Returns the nodes that had pods at the same time, in order."""
        rounds = []
        while self.settle().live:
            rounds.append(self.live)
            self.finish(*self.live)
        assert all(is_completed(flow.workflow) for flow in self.flows.values())
        return rounds
