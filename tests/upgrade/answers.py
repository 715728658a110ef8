"""Compares today's answer with the release's. It may gain fields and evidence, and be reworded."""

_WORDING = {"conclusion", "text", "explanation", "arithmetic", "fix"}
_IGNORED = {("coverage", "age"), ("coverage", "fresh_at"), ("evictions", "reason")}


def changes(old, new):
    """A line for each field of `old` that `new` has lost or changed."""
    question = " ".join(old["question"])
    wanted = {field: old[field] for field in ("exit_code", "answer")}
    if old["answer"].get("verdict") == "paced":
        wanted = _without_the_pass(old["answer"])
    return [f"{question}: {change}" for change in _changes(wanted, new, ())]


def _without_the_pass(answer):
    """The release passed a paced drain without knowing whether the replacements would fit."""
    unsure = {"confidence": "unknown", "verdict": "uncertain", "goes_through": False}
    unhelped = {"waiting_helps": False}
    obstacles = [one | unhelped | {"problem": "unknown"} for one in answer["obstacles"]]
    return {"exit_code": 3, "answer": answer | unsure | unhelped | {"obstacles": obstacles}}


def _changes(old, new, path):
    where = ".".join(path)
    if path[-2:] in _IGNORED or (path and path[-1] in _WORDING and isinstance(new, str)):
        return
    if isinstance(old, dict) and isinstance(new, dict):
        for field, value in old.items():
            if field in new:
                yield from _changes(value, new[field], (*path, field))
            else:
                yield f"{where}.{field} is missing"
    elif path[-1] == "evidence":
        for fact in old:
            if all(any(_changes(fact, other, (*path, "fact"))) for other in new):
                yield f"{where} lacks {fact}"
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for pair in zip(old, new, strict=True):
            yield from _changes(*pair, path)
    elif old != new:
        yield f"{where} was {old!r}, and is {new!r}"
