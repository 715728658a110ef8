"""The demo's scenes. Each changes the cluster, waits for the reaction, and prints it."""

from collections import Counter
from pathlib import Path

from podwake.kinds.api_json import Json
from podwake.sandbox.demo.narrator import Narrator
from podwake.sandbox.kubelet.faults import FAIL, FAIL_TIMES
from podwake.sandbox.nodes import Nodes
from podwake.settings import CONTROLLERS

NODES = ("node-1", "node-2", "node-3")
QUARANTINE_SECONDS = 3

_HERE = Path(__file__).parent
AUDIT_POLICY = _HERE / "audit-policy.yaml"
_REPLICAS = 4


def play(tell: Narrator, nodes: Nodes, audit_log: Path) -> None:
    tell.until("the controllers to enforce", lambda: tell.enforcing() >= set(CONTROLLERS))
    tell.say("postgres", f"enforcing in place of the usual controllers: {', '.join(CONTROLLERS)}")
    _roll_out(tell)
    _relabel(tell)
    lost = _lose_node(tell, nodes)
    drained = _drain(tell)
    _break_workflow(tell)
    restarted = _run_out_of_memory(tell)
    _ask(tell, audit_log, [lost, drained, restarted])


def _roll_out(tell: Narrator) -> None:
    tell.scene("1. Roll out a Deployment with a disruption budget")
    tell.kubectl("apply", "-f", _HERE / "web.yaml")
    _settle(tell)


def _relabel(tell: Narrator) -> None:
    tell.scene("2. Relabel a pod so that its ReplicaSet no longer selects it")
    name = _web(tell)[0]["metadata"]["name"]
    tell.kubectl("label", "pod", name, "app=debug", "--overwrite")
    [pod] = tell.until(
        "the pod's release",
        lambda: [
            p for p in tell.read("pods", "-lapp=debug") if not p["metadata"].get("ownerReferences")
        ],
    )
    tell.say("cluster", f"{name} has no owner now, and is still {pod['status']['phase']}")
    _settle(tell)
    tell.kubectl("delete", "pod", name)


def _lose_node(tell: Narrator, nodes: Nodes) -> str:
    """Return the name of a pod that was lost with it."""
    node = _busiest(tell)
    lost = _pod_on(tell, node)
    tell.scene(
        f"3. {node} dies and is removed; its pods get {QUARANTINE_SECONDS} s in case it returns"
    )
    nodes.kill(node)
    budget = _await_budget(tell, allowed=0)
    tell.decisions()
    tell.say("cluster", budget)
    tell.kubectl("delete", "node", node)
    _settle(tell, without=node)
    return lost


def _drain(tell: Narrator) -> str:
    """Return the name of a pod that was evicted."""
    node = _busiest(tell)
    evicted = _pod_on(tell, node)
    tell.scene(f"4. Drain {node}, as fast as the budget allows")
    tell.kubectl("drain", node, "--timeout=60s")
    _settle(tell, without=node)
    tell.kubectl("uncordon", node)
    return evicted


def _break_workflow(tell: Narrator) -> None:
    tell.scene("5. Force-delete the pod of a running workflow step")
    tell.kubectl("create", "-f", _HERE / "report.yaml")
    tell.until(
        "the second step to run", lambda: _steps(tell).get("crunch", {}).get("phase") == "Running"
    )
    _workflow(tell)
    [pod] = tell.read("pods", "-lstep=crunch")
    tell.kubectl("delete", "pod", pod["metadata"]["name"], "--force", "--grace-period=0")
    tell.until("the workflow to end", lambda: _report(tell).get("finishedAt"))
    _workflow(tell)


def _run_out_of_memory(tell: Narrator) -> str:
    """Return the name of the pod whose container restarted."""
    name = _pod_on(tell, _busiest(tell))
    tell.scene("6. Have a simulated container run out of memory")
    tell.kubectl("annotate", "pod", name, f"{FAIL}=oom", f"{FAIL_TIMES}=1")

    def restarted() -> bool:
        [pod] = tell.read("pods", f"--field-selector=metadata.name={name}")
        [container] = pod["status"]["containerStatuses"]
        return bool(container["restartCount"] and container["ready"])

    tell.until("the container to restart", restarted)
    tell.say("cluster", f"{name} is running again")
    return name


def _ask(tell: Narrator, audit_log: Path, pods: list[str]) -> None:
    tell.scene("7. Check every decision against the record, and ask what happened to three pods")
    tell.catch_up()
    tell.podwake("replay")
    tell.podwake("audit", "import", audit_log)
    for name in pods:
        print()
        tell.podwake("why", "pod", name)


def _pod_on(tell: Narrator, node: str) -> str:
    return str(next(p["metadata"]["name"] for p in _web(tell) if p["spec"]["nodeName"] == node))


def _web(tell: Narrator) -> list[Json]:
    return tell.read("pods", "-lapp=web")


def _busiest(tell: Narrator) -> str:
    return str(Counter(pod["spec"]["nodeName"] for pod in _web(tell)).most_common(1)[0][0])


def _settle(tell: Narrator, without: str = "") -> None:
    def placed() -> list[Json] | None:
        pods = _web(tell)
        fine = (
            p["status"]["phase"] == "Running" and p["spec"]["nodeName"] != without for p in pods
        )
        return pods if len(pods) == _REPLICAS and all(fine) else None

    pods = tell.until(f"{_REPLICAS} running pods", placed)
    budget = _await_budget(tell, allowed=1)
    tell.decisions()
    places = sorted(Counter(pod["spec"]["nodeName"] for pod in pods).items())
    tell.say(
        "cluster", f"{len(pods)} pods run: {', '.join(f'{n} on {node}' for node, n in places)}"
    )
    tell.say("cluster", budget)


def _await_budget(tell: Narrator, allowed: int) -> str:
    def described() -> str | None:
        status = tell.read("pdb", "--field-selector=metadata.name=web")[0]["status"]
        if status["disruptionsAllowed"] != allowed or not status["expectedPods"]:
            return None
        return (
            f"budget web: {status['currentHealthy']} of {status['expectedPods']} healthy, "
            f"{status['disruptionsAllowed']} may be evicted"
        )

    return tell.until(f"the budget to allow {allowed}", described)


def _report(tell: Narrator) -> Json:
    status: Json = tell.read("workflows")[0].get("status", {})
    return status


def _steps(tell: Narrator) -> dict[str, Json]:
    nodes = _report(tell).get("nodes", {}).values()
    return {node["displayName"]: node for node in nodes if node["type"] == "Pod"}


def _workflow(tell: Narrator) -> None:
    tell.decisions()
    for name, step in sorted(_steps(tell).items(), key=lambda item: str(item[1]["name"])):
        tell.say("cluster", f"step {name}: {step['phase']} {step.get('message', '')}".strip())
    tell.say("cluster", f"workflow report: {_report(tell)['phase']}")
