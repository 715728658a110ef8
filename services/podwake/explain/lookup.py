"""Finds the objects that a typed name stands for."""

import difflib
from dataclasses import replace

from podwake.errors import PodwakeError
from podwake.explain import format, parse
from podwake.explain.answer import NoRecord, QueryContext, coverage
from podwake.explain.recorded import why_not_recorded
from podwake.kinds.base import Object
from podwake.kinds.namespace import Namespace
from podwake.kinds.node import Node
from podwake.kinds.pod import Pod
from podwake.model.past import Known, Past, Where

_SUGGESTIONS = 5
_NAMES_COMPARED = 1000


def namesakes(
    context: QueryContext, kinds: tuple[type[Object], ...], typed: str, namespace: str | None = None
) -> list[Known]:
    """Every object that has had the typed name, the newest first. A UID serves as a name too."""
    target = parse.target([typed], kinds, namespace)
    past, name = context.past, target.name
    where = Where(target.kinds, [target.namespace] if target.namespace else None)
    found = past.known(replace(where, names=[name])) or past.known(replace(where, uids=[name]))
    if not found:
        begins_at = coverage(context).begins_at
        if len(target.kinds) == 1 and (why := why_not_recorded(context, target.kinds[0].kind)):
            raise NoRecord(why)
        near = _near_matches(past, where, name)
        either = " or ".join(cls.kind for cls in target.kinds)
        place = f" in namespace {target.namespace}" if target.namespace else ""
        raise NoRecord(
            f"no {either} {name}{place} is on record since {begins_at:%Y-%m-%dT%H:%M:%SZ}"
            + (f"; near matches: {', '.join(near)}" if near else "")
        )
    if len(choices := sorted(set(map(format.typable, found)))) > 1:
        raise PodwakeError(f"{name} is ambiguous: give one of {format.listed(choices, 10)}")
    return found


def holder_at(found: list[Known], at: float | None) -> Known:
    """Of `namesakes`, the newest that had been created by that time, or else the newest."""
    return next((one for one in found if at and one.created_at <= at), found[0])


def refuse_mistyped_namespace(past: Past, typed: str) -> None:
    """An empty answer about `shpo` would pass for good news about `shop`."""
    name = parse.clean(typed)
    if past.known(Where(Pod, [name]), 1) or past.known(Where(Namespace, names=[name]), 1):
        return
    known = set(past.namespaces(Where(Object)))
    if past.sees(Namespace):
        known |= {one.name for one in past.known(Where(Namespace), _NAMES_COMPARED)}
    if name not in known and (near := parse.resembling(name, known)):
        raise NoRecord(f"no namespace {name} is on record: did you mean {near[0]}?")


def node_name(context: QueryContext, typed: str, namespace: str | None) -> str:
    """The name of a node that is on record, or that a pod on record was bound to."""
    name = parse.target([typed], (Node,), None).name
    if context.past.known(
        Where(Pod, [parse.clean(namespace)] if namespace else None, nodes=[name]), 1
    ):
        return name
    return namesakes(context, (Node,), name)[0].name


def resembling(past: Past, where: Where[Object], name: str) -> list[Known]:
    by_name = {
        one.name: one for one in past.neighbours(where, name) + past.known(where, _NAMES_COMPARED)
    }
    return [by_name[n] for n in difflib.get_close_matches(name, by_name, _SUGGESTIONS, 0.7)]


def _near_matches(past: Past, where: Where[Object], name: str) -> list[str]:
    """The name in another namespace, or names that contain it, or names that resemble it."""
    found = (
        past.known(replace(where, namespaces=None, names=[name]), _SUGGESTIONS)
        or past.known(replace(where, containing=name), _SUGGESTIONS)
        or resembling(past, where, name)
    )
    return list(dict.fromkeys(map(format.typable, found)))
