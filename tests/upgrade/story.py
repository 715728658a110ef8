"""A short past with one of each thing that podwake explains, and the questions to ask about it."""

import time

from podwake.kinds.base import INSTANCE_LABEL
from podwake.kinds.times import stamp
from tests.faults.judge import active, ready
from tests.support.waiting import eventually

CONTROLLERS = ("deployment", "garbagecollector")
"""The built-in ones that the story needs."""


class Story:
    def __init__(self, world, nodes):
        self._api, self._nodes = world.api.fresh_namespace("shop"), nodes
        self.questions = []

    def play(self):
        api, began = self._api, self._moment()
        for node in "node-2", "node-3":
            self._nodes.add(node, {"pool": "shop"})
        api.workload("web", 5, "Deployment", {"nodeSelector": {"pool": "shop"}})
        api.workload("legacy", 1, "ReplicationController", {"nodeName": "node-1"})
        api.workload("db", 0, "StatefulSet")
        api.budget("web", {"app": "web"}, minAvailable=3)
        self._running(5)
        self._end(lambda pods: api.scale("web", 4, "Deployment"), 4)
        self._end(lambda pods: eventually(lambda: api.evict(pods[0]), 201), 4)
        self._end(lambda pods: api.delete("Pod", pods[0]), 4)
        self._ask_about_drain(allowed=1)
        self._end(lambda pods: api.scale("web", 3, "Deployment"), 3)
        self._ask_about_drain(allowed=0)
        self._end(self._lose_node, 3)
        template = {"spec": {"nodeSelector": {"pool": None, "kubernetes.io/hostname": "node-1"}}}
        self._end(lambda pods: api.patch("Deployment", "web", {"spec": {"template": template}}), 3)
        api.patch("Node", "node-2", {"spec": {"unschedulable": True}})
        self._workflow("report", exit_code=0, phase="Succeeded")
        self._workflow("broken", exit_code=3, phase="Failed")
        at = self._moment()
        kinds = "pods", "nodes", "pdb", "rs", "rc", "deploy", "sts", "workflows", "events"
        self.questions += [("get", kind, "--at", at) for kind in kinds]
        self.questions += [
            ("why", "replicas", "deploy/shop/web", "--at", at),
            ("timeline", "-n", "shop", "--since", began, "--until", at),
        ]
        for name in "report", "broken":
            api.delete("Workflow", name)
            self.questions.append(("why", "workflow", f"shop/{name}"))

    def _moment(self):
        """A whole second that follows all that has happened, and precedes all that will."""
        time.sleep(1.5)
        at = stamp(time.time())
        time.sleep(0.1)
        return at

    def _pods(self):
        return self._api.list("Pod", labelSelector="app=web")

    def _running(self, count, unlike=None):
        def names():
            pods = self._pods()
            found = {pod["metadata"]["name"] for pod in pods}
            settled = len(pods) == count and all(active(pod) and ready(pod) for pod in pods)
            status = self._api.get("Deployment", "web")["status"]
            return settled and status.get("updatedReplicas") == count and found != unlike and found

        return eventually(names)

    def _end(self, act, count):
        before = {pod["metadata"]["name"] for pod in self._pods()}
        act(sorted(before))
        gone = before - self._running(count, unlike=before)
        self.questions += [("why", "pod", f"shop/{name}") for name in sorted(gone)]

    def _ask_about_drain(self, allowed):
        eventually(lambda: self._api.budget_status("web"), (3 + allowed, 3, 3 + allowed, allowed))
        self.questions.append(("why", "drain", "node-2", "node-3", "--at", self._moment()))

    def _lose_node(self, _):
        self._nodes.kill("node-3")
        self._api.delete("Node", "node-3")
        eventually(lambda: all(pod["spec"].get("nodeName") != "node-3" for pod in self._pods()))

    def _workflow(self, name, exit_code, phase):
        create_workflow(self._api, name, {"sandbox.podwake.io/exit-code": str(exit_code)})
        eventually(lambda: self._api.get("Workflow", name).get("status", {}).get("phase"), phase)


def create_workflow(api, name, annotations):
    """Two steps in turn, whose pods have these annotations."""
    steps = [[{"name": step, "template": "step"}] for step in ("fetch", "crunch")]
    step = {"name": "step", "metadata": {"annotations": annotations}, "container": {"image": "x"}}
    spec = {"entrypoint": "main", "templates": [{"name": "main", "steps": steps}, step]}
    api.create("Workflow", name, spec, labels={INSTANCE_LABEL: "podwake"})
