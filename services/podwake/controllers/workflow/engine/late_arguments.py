"""Workflow arguments that mention `{{pod.name}}` or the like, and so differ from step to step."""

from podwake.controllers.workflow.engine.execution import Call
from podwake.controllers.workflow.engine.feature import Feature
from podwake.controllers.workflow.engine.library import ResolvedTemplate
from podwake.controllers.workflow.engine.substitution import Unresolved


class LateArguments(Feature):
    def defines(self, name: str, resolved: ResolvedTemplate) -> bool:
        return name in self.evaluator.globals.late

    def variable(self, name: str, call: Call, target: ResolvedTemplate) -> str | None:
        if (text := self.evaluator.globals.late.get(name)) is None:
            return None
        try:
            return self.evaluator.scope(call, target, None).text(text)
        except Unresolved:
            return None  # the template that this one passes it to may be able to resolve it
