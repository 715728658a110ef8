"""The points at which a feature of the spec joins a pass. `registry` lists the features."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from podwake.controllers.workflow.engine.evaluator import Evaluator
    from podwake.controllers.workflow.engine.execution import Call, Execution
    from podwake.controllers.workflow.engine.library import ResolvedTemplate
    from podwake.controllers.workflow.engine.nodes import Node
    from podwake.controllers.workflow.engine.spec import Step


class Feature:
    """One is made for each pass. A subclass overrides the methods that it needs.

    `Invalid` from a check fails the workflow. From a method about a node, it ends that node.
    """

    def __init__(self, evaluator: Evaluator) -> None:
        self.evaluator = evaluator

    def check_workflow(self) -> None:
        """Check the workflow's own fields, in its first pass."""

    def check_template(self, resolved: ResolvedTemplate) -> None:
        """Check a template before its first use."""

    def check_step(
        self, step: Step, caller: ResolvedTemplate, target: ResolvedTemplate | None
    ) -> None:
        """Check a step or task. `target` is None if its template's name is a variable."""

    def defines(self, name: str, resolved: ResolvedTemplate) -> bool:
        """Whether the feature gives this template the variable `name`."""
        return False

    def variable(self, name: str, call: Call, target: ResolvedTemplate) -> str | None:
        """The value of a variable that `defines` accepts."""
        return None

    def before_walk(self) -> bool:
        """Runs once nodes show their pods' state. Returns whether templates may be walked."""
        return True

    def started(self, execution: Execution) -> None:
        """Runs once for each node that a call adds, before `admit`."""

    def admit(self, execution: Execution) -> bool:
        """Returns whether an unfinished node may go on. It is not asked once the node has a pod.

        The feature may also finish the node, and then returns False.
        """
        return True

    def finished(self, node: Node, call: Call) -> None:
        """Runs when the walk reaches the call of a node that has finished in this pass."""

    def ended(self, phase: str) -> None:
        """Runs once the walk has ended the workflow."""

    def after_walk(self, outcome: tuple[str, str] | None) -> bool:
        """Runs last, also if nothing was walked. Returns whether the workflow may end.

        `outcome` is the phase and message with which it would end, or None if it goes on.
        """
        return True
