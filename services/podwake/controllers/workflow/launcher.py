"""The calls that give a workflow's nodes their pods, and what each outcome means for a launch."""

import msgspec

from podwake.controllers.workflow.engine.cluster_state import run_number
from podwake.controllers.workflow.launches import Launch, State
from podwake.errors import ApiError, CallError
from podwake.kinds.base import Object
from podwake.kinds.paths import path
from podwake.kinds.pod import POD, project_pod
from podwake.kinds.workflow import Workflow
from podwake.runtime.api import Call, Get, Outcome, Withheld, backoff

STRICT = {"fieldValidation": "Strict"}
"""Without it, the API server would drop a misspelt field."""
LENIENT = {"fieldValidation": "Ignore"}
"""Spares the API server the search for fields to warn of. Nothing reads its warnings."""


class Create(Call, frozen=True, kw_only=True):
    launch: Launch


class Look(Get, frozen=True, kw_only=True):
    launch: Launch


def call_for(launch: Launch, owner: Object, kind: str = POD) -> Create | Look:
    if launch.state is State.UNSURE:
        return Look(path(kind, owner.namespace, launch.pod), launch=launch)
    where = path(kind, owner.namespace)
    return Create("POST", where, launch.manifest, params=STRICT, launch=launch, expects=(ApiError,))


def created(launch: Launch, outcome: Outcome) -> None:
    error, now = outcome.error, outcome.ended_at
    if isinstance(error, Withheld):
        return
    launch.since = outcome.began_at
    launch.name_taken = isinstance(error, ApiError) and error.reason == "AlreadyExists"
    if error is None:
        launch.move(State.PRESENT, now)
        launch.uid, launch.message = msgspec.json.decode(outcome.result)["metadata"]["uid"], ""
    elif not isinstance(error, ApiError) or launch.name_taken:
        launch.move(State.UNSURE)
    elif not error.definite:
        launch.move(State.UNSURE, message=error.message or str(error))
    elif is_temporary(error):
        _postpone(launch, now, error.message or str(error), error.retry_after)
    else:
        launch.move(State.FAILED, message=explain(error))


def looked(launch: Launch, outcome: Outcome, workflow: Workflow, run: int) -> None:
    if outcome.error:
        return
    pod = project_pod(outcome.result) if outcome.result else None
    if pod and pod.owner_uid == workflow.uid and run_number(pod.labels) == run:
        launch.move(State.PRESENT, outcome.ended_at)
        launch.uid = pod.uid
    elif pod and launch.name_taken:
        _postpone(launch, outcome.ended_at, f"waiting for another pod named {launch.pod} to go")
    else:
        launch.move(State.ABSENT, outcome.ended_at)
    launch.name_taken = False


def _postpone(launch: Launch, now: float, message: str, retry_after: float = 0) -> None:
    launch.refusals += 1
    launch.move(State.CLEAR, now + backoff(launch.refusals + 2, retry_after), message)


def explain(error: CallError) -> str:
    """The API server's own words, and what to do if podwake's role is the cause."""
    message = (isinstance(error, ApiError) and error.message) or str(error)
    if isinstance(error, ApiError) and error.denied_by_rbac:
        return f"{message}; grant that to podwake's workflow service, as deploy/rbac.yaml does"
    return message


def is_temporary(error: ApiError) -> bool:
    """Whether the same call may well succeed later."""
    if error.status == 403:
        # A new namespace has no service account, and a new quota no status, for a moment.
        causes = ("exceeded quota", "status unknown for quota", 'serviceaccount "default" not')
        return any(cause in error.message for cause in causes)
    return error.status in (401, 409, 429)
