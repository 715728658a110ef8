"""Gives each new node its input artifacts, and a pod's node the places of its outputs."""

import posixpath
from collections.abc import Iterable

from msgspec import structs

from podwake.controllers.workflow.engine import meter, names
from podwake.controllers.workflow.engine.artifacts import checks, collection, references, repository
from podwake.controllers.workflow.engine.errors import Invalid
from podwake.controllers.workflow.engine.evaluator import Evaluator
from podwake.controllers.workflow.engine.execution import Call, Execution
from podwake.controllers.workflow.engine.feature import Feature
from podwake.controllers.workflow.engine.library import ResolvedTemplate
from podwake.controllers.workflow.engine.nodes import Values
from podwake.controllers.workflow.engine.spec import Step, Template
from podwake.controllers.workflow.engine.spec.artifacts import Artifact, Location

LOGS = "-logs"


class Artifacts(Feature):
    def __init__(self, evaluator: Evaluator) -> None:
        super().__init__(evaluator)
        self._repository = repository_of(evaluator)
        self._repository.freeze(under_way=bool(evaluator.nodes.by_id))

    def check_workflow(self) -> None:
        spec, library = self.evaluator.spec, self.evaluator.library
        checks.check_list(spec.arguments.artifacts, "spec.arguments")
        if "{{" not in spec.entrypoint:
            entrypoint = library.named(spec.entrypoint, library.home)
            checks.check_supplied(entrypoint, spec.arguments.artifacts, "spec")

    def check_template(self, resolved: ResolvedTemplate) -> None:
        checks.check_template(resolved)

    def check_step(
        self, step: Step, caller: ResolvedTemplate, target: ResolvedTemplate | None
    ) -> None:
        where = f"{caller.where}.{caller.call_prefix}.{step.name}"
        checks.check_list(step.arguments.artifacts, f"{where}.arguments")
        if target:
            checks.check_supplied(target, step.arguments.artifacts, where)

    def defines(self, name: str, resolved: ResolvedTemplate) -> bool:
        template = resolved.template
        inputs = (f"inputs.artifacts.{one.name}" for one in template.inputs.artifacts)
        return name in inputs or _path(name, template) is not None

    def variable(self, name: str, call: Call, target: ResolvedTemplate) -> str | None:
        if not name.startswith(("inputs.artifacts.", "outputs.")):
            return None
        node = self.evaluator.nodes.named(call.name)
        if (path := _path(name, target.template)) is not None:
            return self.evaluator.scope(call, target, node).text(path)
        bound = node.inputs.artifacts if node and node.inputs else []
        return references.variable(bound, name.removeprefix("inputs.artifacts."))

    def started(self, execution: Execution) -> None:
        node, template = execution.node, execution.target.template
        if inputs := _charged(self._input(one, execution) for one in template.inputs.artifacts):
            node.inputs = structs.replace(node.inputs or Values(), artifacts=inputs)
        if node.type == "Pod" and (outputs := self._outputs(execution)):
            node.outputs = structs.replace(node.outputs or Values(), artifacts=outputs)
            if any(collection.strategy_of(one, self.evaluator.spec.artifact_gc) for one in outputs):
                held = self.evaluator.metadata.get("finalizers") or []
                self.evaluator.metadata["finalizers"] = [*dict.fromkeys([*held, names.ARTIFACT_GC])]

    def _input(self, declared: Artifact, execution: Execution) -> Artifact:
        _, call, _, scope, _ = execution
        arguments = call.invocation.arguments.artifacts
        if call.frame is None:
            arguments = [*arguments, *self.evaluator.spec.arguments.artifacts]
        bound = source = references.resolve(declared, scope, optional=True)
        given = next((one for one in arguments if one.name == declared.name), None)
        if given:
            # An argument can use the called template's variables, but `from` is the caller's.
            refers = given.source or given.from_expression
            outer = call.scope if refers else scope.with_lookup(call.scope.lookup)
            argument = references.resolve(given, outer, declared.optional or bool(bound.place))
            source = argument if argument.place else bound
            bound.optional = bound.optional or argument.optional
        if not source.place and not bound.optional:
            raise Invalid(f"inputs.artifacts.{declared.name} was not supplied")
        bound.archive = bound.archive or source.archive
        bound = repository.at(bound, source)
        if given and (given.source or given.from_expression):
            return bound
        return self._in_own_location(bound, execution)

    def _outputs(self, execution: Execution) -> list[Artifact]:
        template, own = execution.target.template, execution.target.template.archive_location
        declared = [repository.rendered(a, execution.scope) for a in template.outputs.artifacts]
        wanted = self.evaluator.spec.archive_logs
        if own and own.archive_logs is not None:
            wanted = own.archive_logs
        wanted = wanted or (self._repository.archives_logs and not _has_place(own))
        if wanted and not template.http:
            members = template.container_set.containers if template.container_set else []
            containers = [execution.scope.text(c["name"]) for c in members] or [names.MAIN]
            declared += (Artifact(name=name + LOGS) for name in containers)
        return _charged(self._placed(artifact, execution) for artifact in declared)

    def _placed(self, artifact: Artifact, execution: Execution) -> Artifact:
        if artifact.place:
            return self._in_own_location(artifact, execution)
        own, scope = execution.target.template.archive_location, execution.scope
        if own and _has_place(own):
            folder = repository.rendered(own, scope)
        else:
            folder = self._repository.folder(scope)
        return repository.at(artifact, repository.below(folder, _file_name(artifact)))

    def _in_own_location(self, artifact: Artifact, execution: Execution) -> Artifact:
        """A bare key is in the bucket of the template's `archiveLocation`, if it has one."""
        own = execution.target.template.archive_location
        if own and _has_place(own) and repository.is_key_only(artifact):
            return repository.moved(artifact, repository.rendered(own, execution.scope))
        return artifact


def repository_of(evaluator: Evaluator) -> repository.Repository:
    ref, namespace = evaluator.spec.artifact_repository_ref, evaluator.metadata["namespace"]
    if ref and not (ref.config_map or ref.key):
        ref = None
    return repository.Repository(ref, namespace, evaluator.status, evaluator.cluster)


def _charged(artifacts: Iterable[Artifact]) -> list[Artifact]:
    """Charge for each as it is made, since each can hold a copy of one large location."""
    found = []
    for artifact in artifacts:
        meter.charge_for(artifact)
        found.append(artifact)
    return found


def _has_place(location: Location | None) -> bool:
    return bool(location and location.place and not repository.is_key_only(location))


def _file_name(artifact: Artifact) -> str:
    if not artifact.path:
        return f"{artifact.name.removesuffix(LOGS)}.log"
    if artifact.archive and artifact.archive.none is not None:
        return posixpath.basename(posixpath.normpath(artifact.path))
    zipped = artifact.archive and artifact.archive.zip is not None
    return f"{artifact.name}.{'zip' if zipped else 'tgz'}"


def _path(variable: str, template: Template) -> str | None:
    """The text that a variable such as `outputs.artifacts.NAME.path` stands for."""
    match variable.split("."):
        case ["inputs" | "outputs" as side, "artifacts", name, "path"]:
            declared = template.inputs if side == "inputs" else template.outputs
            return next((a.path for a in declared.artifacts if a.name == name), None)
        case ["outputs", "parameters", name, "path"]:
            sources = (p.value_from for p in template.outputs.parameters if p.name == name)
            return next((source.path for source in sources if source and source.path), None)
    return None
