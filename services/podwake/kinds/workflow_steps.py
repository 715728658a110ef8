"""Which steps and tasks of a Workflow may fail without failing it."""

import msgspec

from podwake.kinds.projection import Data
from podwake.kinds.shapes import Shape

Outcome = tuple[str, str | None, str]
"""A template, one of its steps or tasks, and a phase."""


class _ContinueOn(Shape, frozen=True):
    failed: bool = False
    error: bool = False


class _Step(Shape, frozen=True):
    name: str = ""
    continueOn: _ContinueOn | None = None


class _Dag(Shape, frozen=True):
    tasks: tuple[_Step, ...] = ()


class _Template(Shape, frozen=True):
    name: str = ""
    steps: tuple[tuple[_Step, ...], ...] = ()
    dag: _Dag = _Dag()


class _Spec(Shape, frozen=True):
    templates: tuple[_Template, ...] = ()


class _Status(Shape, frozen=True):
    storedTemplates: dict[str, _Template] = {}
    storedWorkflowTemplateSpec: _Spec = _Spec()


class _Workflow(Shape, frozen=True):
    spec: _Spec = _Spec()
    status: _Status = _Status()


def continuing(data: Data) -> set[Outcome]:
    """The outcomes that a continueOn covers."""
    try:
        workflow = msgspec.json.decode(data, type=_Workflow)
    except msgspec.ValidationError:
        return set()  # the workflow's controller reports a malformed spec
    stored = workflow.status.storedWorkflowTemplateSpec.templates
    templates = *workflow.spec.templates, *stored, *workflow.status.storedTemplates.values()
    return {
        (template.name, step.name, phase)
        for template in templates
        for steps in (*template.steps, template.dag.tasks)
        for step in steps
        if (on := step.continueOn)
        for phase, covered in (("Failed", on.failed), ("Error", on.error))
        if covered
    }
