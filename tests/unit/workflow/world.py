"""Drives the engine against pods that exist only as records."""

import base64
import json

import msgspec
import yaml
from msgspec.structs import replace

from podwake.controllers.workflow.engine import names, packing
from podwake.controllers.workflow.engine.advance import advance, is_completed
from podwake.controllers.workflow.engine.cluster_state import (
    ClusterState,
    ObservedPod,
    ResourceNeeded,
)
from podwake.kinds.pod import Container, Pod

START = 1_700_000_000

LEAVES = yaml.safe_load("""
- {name: ok, container: {image: i, command: ["true"]}}
- {name: bad, container: {image: i, command: ["false"]}}
- name: say
  inputs: {parameters: [{name: text}]}
  container: {image: i, command: [echo], args: ["{{inputs.parameters.text}}"]}
""")


def say(text, **fields):
    """The fields of a step that echoes `text`."""
    arguments = {"parameters": [{"name": "text", "value": text}]}
    return {"template": "say", "arguments": arguments, **fields}


def report(*fields):
    """A wrapper's termination message."""
    encoded = ("-" if f is None else base64.b64encode(f.encode()).decode() for f in fields)
    return f"podwake1:{','.join(encoded)}."


class World:
    """`main` is the entrypoint; the templates `ok`, `bad` and `say` are always there."""

    def __init__(self, main, *templates, resources=None, **spec):
        given = [yaml.safe_load(t) if isinstance(t, str) else t for t in (main, *templates)]
        given[0] = {"name": "main", **given[0]}
        self.workflow = {
            "metadata": {
                "name": "wf",
                "namespace": "ns",
                "uid": "wf-uid",
                "creationTimestamp": "2023-11-14T22:13:20Z",
            },
            "spec": {"entrypoint": "main", "templates": [*given, *LEAVES], **spec},
        }
        self.available = resources or {}
        self.now = START
        self.pods = {}
        self.manifests = {}
        self.created = []
        self.refusals = {}

    def advance(self):
        resources = {}
        while True:
            cluster = ClusterState("busybox", [*self.pods.values()], (), self.refusals, resources)
            cluster = self.complete(cluster)
            before = msgspec.json.encode(self.workflow)
            try:
                self.plan = advance(self.workflow, cluster, self.now)
                break
            except ResourceNeeded as need:
                resources[need.ref] = self.available.get(need.ref)
        assert msgspec.json.encode(self.workflow) == before
        self.workflow = json.loads(msgspec.json.encode(self.plan.workflow))
        for wanted in self.plan.pod_requests:
            if wanted.manifest:
                self._create(msgspec.json.decode(wanted.manifest))
        return self

    def complete(self, cluster):
        """A subclass adds what else its passes know."""
        return cluster

    def _create(self, manifest):
        meta = manifest["metadata"]
        name = meta["annotations"][names.NODE_NAME]
        self.created.append(name)
        self.manifests[name] = manifest
        pod = Pod(
            name=meta["name"],
            uid=f"uid-{len(self.created)}",
            revision=len(self.created),
            labels=meta["labels"],
            phase="Pending",
            workflow_node=meta["annotations"][names.NODE_ID],
        )
        self.pods[name] = ObservedPod(pod)

    def update(self, name, **fields):
        self.pods[name].pod = replace(self.pods[name].pod, **fields)
        return self

    def finish(self, name, code=None, outputs=None):
        """End a pod as its command would."""
        manifest = self.manifests[name]
        main = manifest["spec"]["containers"][0]
        if code is None:
            code = int(main.get("command", [""])[-1] == "false")
        if outputs is None and names.OUTPUTS in manifest["metadata"]["annotations"]:
            outputs = report(" ".join(main.get("args", ())) + "\n")
        reason = "Error" if code else "Completed"
        state = Container("main", False, "terminated", reason, code, self.now, self.now)
        phase = "Failed" if code else "Succeeded"
        return self.update(name, phase=phase, containers=(state,), outputs=outputs or "")

    @property
    def live(self):
        return [name for name, s in self.pods.items() if not s.pod.terminal and not s.gone]

    def run(self):
        """Finish every pod, and pass the time, until the workflow is over."""
        while not is_completed(self.advance().workflow):
            if not self.live:
                assert self.plan.wake_at < float("inf"), "the workflow is stuck"
                self.now = int(self.plan.wake_at)
            for name in self.live:
                self.finish(name)
        return self

    @property
    def status(self):
        return self.workflow["status"]

    @property
    def outcome(self):
        return self.status["phase"], self.status.get("message", "")

    @property
    def nodes(self):
        return {node["name"]: node for node in packing.unpack(self.status).values()}

    def state(self, name):
        return self.nodes[name]["phase"], self.nodes[name].get("message", "")

    def children(self, name):
        by_id = packing.unpack(self.status)
        return [by_id[child]["name"] for child in self.nodes[name].get("children", ())]

    def said(self, name):
        return self.manifests[name]["spec"]["containers"][0]["args"][0]
