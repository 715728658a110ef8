"""Finds templates by name.

A template from a WorkflowTemplate or ClusterWorkflowTemplate is copied into the workflow's status
on first use, so that later edits do not affect a running workflow.
"""

from dataclasses import dataclass

import msgspec

from podwake.controllers.workflow.engine import expression_checks, meter
from podwake.controllers.workflow.engine.cluster_state import ClusterState, ResourceRef
from podwake.controllers.workflow.engine.errors import Invalid
from podwake.controllers.workflow.engine.spec import (
    Invocation,
    Json,
    Spec,
    Step,
    Template,
    TemplateRef,
    parse,
    unsupported,
)
from podwake.controllers.workflow.engine.spec.overlay import overlay
from podwake.controllers.workflow.engine.substitution import variables_in

_POD_BODIES = ("container", "script", "containerSet", "resource", "http")
_BODIES = (*_POD_BODIES, "steps", "dag", "suspend")
_POD_ONLY = ("timeout", "activeDeadlineSeconds", "initContainers", "sidecars", "daemon")
_KINDS = {"namespaced": "WorkflowTemplate", "cluster": "ClusterWorkflowTemplate"}
_STORED_SPEC = "storedWorkflowTemplateSpec"


@dataclass(frozen=True)
class ResolvedTemplate:
    """A template that has been found, parsed and merged with `templateDefaults`."""

    template: Template
    raw: Json
    home: str
    """The object in which the templates that it calls are looked up: Argo's `templateScope`."""
    where: str
    """The template's path, such as `templates.main`, for error messages and as a cache key."""

    @meter.cached_property
    def variables(self) -> frozenset[str]:
        return frozenset((*variables_in(self.raw), *expression_checks.variables(self.raw)))

    @meter.cached_property
    def _may_use_results(self) -> bool:
        """A quick test that spares most templates the search for their variables."""
        text = msgspec.json.encode(self.raw)
        return b"outputs" in text or b"{{=" in text or b"xpression" in text

    @property
    def call_prefix(self) -> str:
        """The first part of the variables that refer to this template's steps or tasks."""
        return "tasks" if self.template.dag else "steps"

    def uses_result_of(self, step: Step) -> bool:
        if not self._may_use_results:
            return False
        names = (step.name, "*")  # an expression can compute the name
        return any(f"{self.call_prefix}.{name}.outputs.result" in self.variables for name in names)


def effective_spec(workflow: Json, status: Json, cluster: ClusterState) -> Json:
    """The spec to run. With a `workflowTemplateRef`, the merged spec is stored in `status`."""
    own = workflow.get("spec")
    if not isinstance(own, dict):
        raise Invalid("spec is missing")
    if not own.get("workflowTemplateRef"):
        return own
    if not status.get(_STORED_SPEC):
        ref = parse(own["workflowTemplateRef"], TemplateRef, "spec.workflowTemplateRef")
        status[_STORED_SPEC] = overlay(_spec_of(_home(ref), cluster), own)
    # The argo CLI edits `suspend`, `shutdown` and, for `argo retry -p`, the arguments in the
    # workflow's own spec, so these override the stored copy.
    live = {"suspend": own.get("suspend"), "shutdown": own.get("shutdown")}
    merged: Json = overlay(status[_STORED_SPEC], {"arguments": own.get("arguments") or {}})
    return merged | live


def _home(ref: TemplateRef) -> str:
    return f"{'cluster' if ref.cluster_scope else 'namespaced'}/{ref.name}"


def _spec_of(home: str, cluster: ClusterState) -> Json:
    scope, _, name = home.partition("/")
    found = cluster.resource(ResourceRef(_KINDS[scope], name))
    if found is None or not isinstance(spec := found.get("spec"), dict):
        raise Invalid(f"{_KINDS[scope]} '{name}' not found")
    return spec


class TemplateLibrary:
    def __init__(self, workflow: str, spec: Spec, status: Json, cluster: ClusterState) -> None:
        self.home = f"local/{workflow}"
        self._spec = spec
        self._status = status
        self._cluster = cluster
        self._local = {str(raw.get("name")): raw for raw in spec.templates}
        self._resolved: dict[str, ResolvedTemplate] = {}

    def resolve(self, call: Invocation, caller: ResolvedTemplate | None) -> ResolvedTemplate:
        home = caller.home if caller else self.home
        if caller and isinstance(call, Step) and call.inline is not None:
            where = f"{caller.where}.{caller.call_prefix}.{call.name}.inline"
            return self._resolved.get(where) or self._load(call.inline, home, where)
        if call.template_ref:
            return self.named(call.template_ref.template, _home(call.template_ref))
        return self.named(call.template, home)

    def named(self, name: str, home: str) -> ResolvedTemplate:
        where = f"templates.{name}" if home == self.home else f"{home}: templates.{name}"
        if found := self._resolved.get(where):
            return found
        raw = self._local.get(name) if home == self.home else self._stored(name, home)
        if raw is None:
            raise Invalid(f"{where} is not defined")
        return self._load(raw, home, where)

    def _stored(self, name: str, home: str) -> Json | None:
        stored: dict[str, Json] = self._status.get("storedTemplates") or {}
        key = f"{home}/{name}"
        if key not in stored:
            offered = parse(_spec_of(home, self._cluster).get("templates") or [], list[Json], home)
            if raw := next((raw for raw in offered if raw.get("name") == name), None):
                stored = self._status["storedTemplates"] = stored | {key: raw}
        return stored.get(key)

    def _load(self, raw: Json, home: str, where: str) -> ResolvedTemplate:
        parse(raw, Template, where)
        bodies = [body for body in _BODIES if raw.get(body) is not None]
        if len(bodies) != 1:
            raise Invalid(f"{where} needs exactly one of {', '.join(_BODIES)}")
        foreign = set(_BODIES) - set(bodies)
        if bodies[0] not in _POD_BODIES:
            foreign.update(_POD_ONLY)
            for field in filter(raw.get, _POD_ONLY):
                raise unsupported(f"{where}.{field} on a {bodies[0]} template")
        defaults = {k: v for k, v in self._spec.template_defaults.items() if k not in foreign}
        raw = overlay(defaults, raw)
        meter.charge_for([where, raw])
        self._resolved[where] = ResolvedTemplate(parse(raw, Template, where), raw, home, where)
        return self._resolved[where]


def is_dynamic(call: Invocation) -> bool:
    """Whether the template's name comes from a variable."""
    ref = call.template_ref
    return "{{" in (ref.name + ref.template if ref else call.template)
