"""`containerSet`: several containers in one pod, each with a node, run in their own order."""

from graphlib import CycleError, TopologicalSorter

from podwake.controllers.workflow.engine import meter, names, times
from podwake.controllers.workflow.engine.errors import Invalid
from podwake.controllers.workflow.engine.execution import Execution
from podwake.controllers.workflow.engine.feature import Feature
from podwake.controllers.workflow.engine.library import ResolvedTemplate
from podwake.controllers.workflow.engine.nodes import FAILED, FAILED_OR_ERROR, Node
from podwake.controllers.workflow.engine.pod_draft import PodDraft, mount
from podwake.controllers.workflow.engine.spec.pod_templates import ContainerSet


class ContainerSets(Feature):
    def check_template(self, resolved: ResolvedTemplate) -> None:
        template, where = resolved.template, f"{resolved.where}.containerSet"
        if not template.container_set:
            return
        graph = _graph(template.container_set, where)
        declared = template.outputs
        from_files = declared.artifacts or any(p.value_from for p in declared.parameters)
        if from_files and names.MAIN not in graph:
            raise Invalid(f"{where} has outputs, so needs a container named {names.MAIN}")

    def admit(self, execution: Execution) -> bool:
        node, nodes = execution.node, self.evaluator.nodes
        members = execution.target.template.container_set
        if not members or node.type != "Pod" or nodes.by_boundary[node.id]:
            return True
        added: dict[str, Node] = {}
        for name, needs in _graph(members, "containerSet").items():
            member = Node(
                name=f"{node.name}.{name}",
                display_name=name,
                type="Container",
                boundary=node.id,
                template_name=node.template_name,
                template_ref=node.template_ref,
                template_scope=node.template_scope,
            )
            added[name] = nodes.add(member, [added[need] for need in needs] or [node])
        return True

    def after_walk(self, outcome: tuple[str, str] | None) -> bool:
        nodes = self.evaluator.nodes
        for pod in [node for node in nodes.newly_finished if node.type == "Pod"]:
            phase = pod.phase if pod.phase in FAILED_OR_ERROR else FAILED
            nodes.finish_all(nodes.by_boundary.get(pod.id, ()), phase, pod.message)
        return True


def add_containers(pod: PodDraft) -> None:
    members, scope = pod.template.container_set, pod.execution.scope
    if not members:
        return
    awaited = {need for needs in _graph(members, "containerSet").values() for need in needs}
    shared = scope.render(members.volume_mounts)
    for container in scope.render(members.containers):
        after = container.pop("dependencies", [])
        meter.charge_for(shared)
        mount(container, *shared)
        wrapping = pod.add_main(container)
        wrapping.after, wrapping.awaited = after, container["name"] in awaited
        if retry := members.retry_strategy:
            # Argo counts the first attempt among `retries`.
            wrapping.retries = max(0, scope.integer(retry.retries, "containerSet.retries") - 1)
            wrapping.pause = times.parse_duration(scope.text(retry.duration or "0"), "duration")


def _graph(members: ContainerSet, where: str) -> dict[str, list[str]]:
    """Each container's dependencies, which come before it."""
    graph = {
        str(c.get("name")): [*dict.fromkeys(c.get("dependencies", ()))] for c in members.containers
    }
    if not graph or any("{{" in name for name in graph):
        raise Invalid(f"{where} needs containers, with names that are not variables")
    for name, needs in graph.items():
        for need in needs:
            if need not in graph:
                raise Invalid(f"{where}: {name} depends on {need}, which is not defined")
    try:
        return {name: graph[name] for name in TopologicalSorter(graph).static_order()}
    except CycleError as error:
        raise Invalid(f"{where} has a cycle: {' -> '.join(error.args[1])}") from None
