"""Adds workflows that pass artifacts on, and have them collected, to the churn and its judge.

The nodes run no programs, so `Bucket` carries out the transfers that podwake writes into a pod's
helper containers. The integration tests run those containers against a real S3 server.
"""

from collections import defaultdict

from podwake.kinds.paths import path
from podwake.sandbox.kubelet.runtime import Exit, Simulated
from tests.faults.locks_and_crons import WorkflowChurn, WorkflowJudge
from tests.support.api import controller_of

STRATEGIES = {"passed": "OnWorkflowCompletion", "result": "OnWorkflowDeletion", "kept": "Never"}
"""The first step's outputs. The later steps take all of them as inputs."""
STORE = {"endpoint": "store.invalid", "bucket": "artifacts"}


class Bucket(Simulated):
    """A node's runtime. A helper's transfers take effect when its container ends."""

    def __init__(self):
        super().__init__()
        self.objects = defaultdict(dict)
        """By the UID of the pod's workflow and then by key, whether the object is still there."""
        self.downloads = defaultdict(int)

    async def start(self, client, pod, spec, exited):
        def end(how):
            exited(how if how.code else self._transfer(controller_of(pod), spec))

        return await super().start(client, pod, spec, end)

    def _transfer(self, workflow, spec):
        words = spec.get("command", [])
        for at, word in enumerate(words):
            if word == "upload":
                self.objects[workflow][words[at + 2]] = True
            elif word == "remove" and words[at + 1] in self.objects.get(workflow, ()):
                self.objects[workflow][words[at + 1]] = False
            elif word == "download":
                if not self.objects[workflow].get(words[at + 1]):
                    return Exit(1, f"{words[at + 1]} is not in the bucket")
                self.downloads[workflow] += 1
        # What the wrapper says of a step with no result, all of whose artifacts were archived.
        return Exit(0, f"podwake1:-{',' * len(STRATEGIES)}." if spec["image"] == "maker" else "")


class ArtifactChurn(WorkflowChurn):
    def __init__(self, api, rng):
        super().__init__(api, rng)
        self.moves += [self._pass_artifacts, self._delete_workflow]

    def _pass_artifacts(self, space):
        made = [
            {"name": name, "path": f"/{name}", "artifactGC": {"strategy": strategy}}
            for name, strategy in STRATEGIES.items()
        ]
        location = {"s3": STORE | {"key": "{{workflow.name}}"}}
        make = {"name": "make", "container": {"image": "maker", "command": ["make"]}}
        make |= {"outputs": {"artifacts": made}, "archiveLocation": location}
        taken = [{"name": name, "path": f"/{name}"} for name in STRATEGIES]
        use = {"name": "use", "container": {"image": "step"}, "inputs": {"artifacts": taken}}
        given = [{"name": n, "from": f"{{{{steps.a.outputs.artifacts.{n}}}}}"} for n in STRATEGIES]
        steps = [
            [{"name": "a", "template": "make"}],
            [{"name": n, "template": "use", "arguments": {"artifacts": given}} for n in "bc"],
        ]
        spec = self.workflow_spec({"name": "main", "steps": steps}, make, use)
        gc = {"podSpecPatch": spec["podSpecPatch"]}
        self.submit(space, spec | {"artifactGC": gc}, artifacts="true")

    def _delete_workflow(self, space):
        """Has the artifacts of a finished workflow collected while faults are under way."""
        busy = {controller_of(pod) for pod in space.list("Pod")}
        for flow in space.list("Workflow", labelSelector="artifacts"):
            meta, phase = flow["metadata"], flow.get("status", {}).get("phase")
            if phase == "Succeeded" and meta["uid"] not in busy:
                space.delete("Workflow", meta["name"])


class ArtifactJudge(WorkflowJudge):
    """An input that is missing fails its workflow, which the base class reports."""

    def begin(self):
        """A restored etcd brings back workflows whose artifacts have since been collected."""
        self._bucket = self._world.runtime
        self._bucket.objects.clear()
        super().begin()

    def _unsettled(self):
        if left := super()._unsettled():
            return left
        # The bucket is read first: a workflow that the list shows undeleted was so at that time.
        stored = {uid: objects.copy() for uid, objects in self._bucket.objects.copy().items()}
        flows = self._api.call("GET", path("Workflow"), labelSelector="artifacts")["items"]
        existing = {flow["metadata"]["uid"]: flow["metadata"] for flow in flows}
        left = [meta["name"] for meta in existing.values() if "deletionTimestamp" in meta]
        for uid in stored.keys() - self.given_up:
            there = {_artifact(key) for key, exists in stored[uid].items() if exists}
            wanted = {"kept"}
            if uid in existing and "deletionTimestamp" not in existing[uid]:
                wanted.add("result")
            assert wanted <= there, f"collected too soon: {stored[uid]}"
            assert self._bucket.downloads[uid] == 2 * len(STRATEGIES), stored[uid]
            if there != wanted:
                left.append(stored[uid])
            elif uid not in existing:
                del self._bucket.objects[uid]
                self.seen["collections"] += 1
        return left


def _artifact(key):
    return key.rpartition("/")[2].removesuffix(".tgz")
