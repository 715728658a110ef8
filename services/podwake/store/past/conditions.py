"""A `Where` or a label selector as SQL."""

from collections.abc import Collection
from functools import cache

import msgspec

from podwake.kinds.base import Object, Requirement
from podwake.kinds.registry import TYPES
from podwake.model.past import FOREVER, SKEW, Where
from podwake.model.selectors import Selector
from podwake.store.past.reader import Parameters


def key(uid: str) -> str:
    """The same as `tables.object_key`."""
    return f"hashtextextended({uid}, 0)"


def ever_labelled(condition: str) -> str:
    """Selects the key of each object whose `labels` have ever met the condition."""
    return f"SELECT object FROM changes WHERE meta IN (SELECT id FROM parts WHERE {condition})"


def by_key(where: Where[Object]) -> bool:
    """Whether it names its objects, their owners or their nodes, so one plan suits all values."""
    if where.labelled or where.repelling:
        return False
    on_nodes = where.nodes is not None and where.namespaces is None
    return on_nodes or (where.uids, where.owners, where.names) != (None, None, None)


def conditions(table: str, where: Where[Object], p: Parameters) -> str:
    """For a statement in which `table` is the only one with these columns."""
    found = [_of_kind(where.kind)]
    if where.namespaces is not None:
        # A plan for all values assumes a namespace of average size. The expression keeps it from
        # reading through a huge one, when UIDs lead straight to the rows.
        has_uids = where.uids is not None or where.owners is not None
        column = "namespace || ''" if has_uids else "namespace"
        found.append(f"{column} = {p.among(where.namespaces)}")
    packed = table == "changes"
    subject, own_key = (key("uid"), "object") if packed else ("uid", key("uid"))
    identity = "object" if packed else "uid"
    if where.names is not None and packed:
        named = conditions("objects", Where(where.kind, where.namespaces, where.names), p)
        found.append(f"object IN (SELECT {subject} FROM objects WHERE {named})")
    elif where.names is not None:
        found.append(f"name = {p.among(where.names)}")
    if where.uids is not None and packed:
        found.append(f"object = {_keys(where.uids, p)}")
    elif where.uids is not None:
        found.append(f"uid = {p.among(where.uids)}")
    if where.nodes is not None and list(where.nodes) == [""]:
        found.append("node = ''")  # Written out, for the index objects_unscheduled.
    elif where.nodes is not None:
        found.append(f"node = {p.among(where.nodes)}")
    if where.labelled:
        found.append(f"{own_key} IN ({ever_labelled(indexed('labels', where.labelled, p))})")
    if where.owners is not None:
        owned = f"SELECT {subject} FROM owners WHERE owner_uid = {p.among(where.owners)}"
        found.append(f"{identity} IN ({owned})")
    if where.repelling:
        found.append(f"{own_key} IN (SELECT object FROM changes WHERE repelling)")
    if where.after:
        found.append(f"name > {p.add(where.after)}")
    if where.beyond:
        found.append(f"(namespace, name) > ({p.add(where.beyond[0])}, {p.add(where.beyond[1])})")
    if where.containing:
        literal = where.containing.replace("\\", r"\\").replace("%", r"\%").replace("_", r"\_")
        found.append(f"name LIKE {p.add(f'%{literal}%')}")
    return " AND ".join(found)


def existed(where: Where[Object], since: float, until: float, p: Parameters) -> str:
    """The conditions on `objects` for those that existed at some point of that time."""
    lasted = "deleted_at IS NULL"
    if since < FOREVER:
        lasted = f"({lasted} OR deleted_at > {p.time(since)})"
    created = f"created_at <= {p.time(until + SKEW)}"
    return f"{conditions('objects', where, p)} AND {lasted} AND {created}"


def _keys(uids: Collection[str], p: Parameters) -> str:
    """What follows `=`, as for `Parameters.among`."""
    if len(uids) == 1:
        return key(f"{p.add(next(iter(uids)))}::text")
    return f"ANY(ARRAY(SELECT {key('uid')} FROM unnest({p.add(list(uids))}::text[]) uid))"


@cache
def _of_kind(classes: type[Object] | tuple[type[Object], ...]) -> str:
    """Kinds are written out, so that a plan for all values knows how common they are."""
    kinds = [f"'{kind}'" for kind, cls in TYPES.items() if issubclass(cls, classes)]
    return f"kind IN ({', '.join(kinds)})" if kinds else "false"


def required(selector: Selector) -> list[dict[str, str]]:
    """Sets of labels, one of which all that match the selector have."""
    listing = [r for r in selector if r.operator == "In"]
    if single := {r.key: r.values[0] for r in listing if len(r.values) == 1}:
        return [single]
    return [{r.key: value} for r in listing[:1] for value in r.values]


def contains_any(labels: str, options: list[dict[str, str]], p: Parameters) -> str:
    encoded = [msgspec.json.encode(one).decode() for one in options]
    return f"{labels} @> ANY({p.add(encoded)}::jsonb[])"


def matching(labels: str, selector: Selector, p: Parameters) -> str:
    def meets(r: Requirement) -> str:
        value = f"({labels} ->> {p.add(r.key)}::text)"
        if r.operator in ("Gt", "Lt"):
            number = f"substring({value}, '^[0-9]+$')::numeric"
            sign = ">" if r.operator == "Gt" else "<"
            return f"({number} {sign} {p.add(int(r.values[0]))}) IS TRUE"
        holds = f"{value} = {p.among(r.values)}" if r.values else f"{value} IS NOT NULL"
        return f"({holds}) IS {'TRUE' if r.operator in ('In', 'Exists') else 'NOT TRUE'}"

    return " AND ".join(map(meets, selector))


def indexed(labels: str, selector: Selector, p: Parameters) -> str:
    """As `matching`, with a condition that an index of the labels can serve, if there is one."""
    matches, options = matching(labels, selector, p), required(selector)
    return f"{matches} AND {contains_any(labels, options, p)}" if options else matches
