"""Turns the names in an answer's sentences into links. A name that is in doubt stays text."""

import re
from collections import defaultdict
from datetime import datetime
from typing import NamedTuple

import msgspec

from podwake.explain import parse
from podwake.explain.answer import ObjectSummary
from podwake.kinds.budget import Budget

_NAME = r"[a-z0-9](?:[a-z0-9.-]*[a-z0-9])?"
_MENTION = re.compile(rf"(?<![\w./:=-])(?:({_NAME})/)?({_NAME})(?![\w/=-])")
_KIND_WORDS = {word: cls.kind for word, cls in parse.KINDS.items() if word == cls.kind.lower()}
_KIND_WORDS["budget"] = Budget.kind


class Piece(NamedTuple):
    text: str
    uid: str = ""


def words_in(answers: object) -> list[str]:
    """All that could be a name."""
    return sorted(set(re.findall(_NAME, msgspec.json.encode(answers).decode())))


class Links:
    def __init__(self, objects: list[ObjectSummary]) -> None:
        """Of namesakes, the newest must come first."""
        self._named: defaultdict[tuple[str, str], list[ObjectSummary]] = defaultdict(list)
        self._name_of = {one.uid: (one.kind, one.namespace, one.name) for one in objects}
        for one in objects:
            self._named[one.namespace, one.name].append(one)

    def uid(self, kind: str, namespace: str, name: str, at: datetime | None = None) -> str:
        """Of the object that had the name then, or last. Any kind will do if only one has it."""
        found = [one for one in self._named.get((namespace, name), ()) if kind in ("", one.kind)]
        if len({one.kind for one in found}) != 1:
            return ""
        return next((one for one in found if not at or one.created_at <= at), found[-1]).uid

    def split(
        self, text: str, namespace: str = "", at: datetime | None = None, own: str = ""
    ) -> list[Piece]:
        """A name with no namespace before it is taken to be in this one, or cluster-scoped.

        `own` is the UID of the page's subject. Its name stays text, and leads to no namesake.
        """
        pieces, end = [], 0
        for match in _MENTION.finditer(text):
            before = text[max(0, match.start() - 30) : match.start()].split()
            kind = _KIND_WORDS.get(before[-1].lower(), "") if before else ""
            prefix, name = match.groups()
            if prefix:
                uid = self.uid(kind, prefix, name, at)
            elif kind or (re.search(r"[-\d]", name) and not name.isdecimal()):
                uid = self.uid(kind, namespace, name, at) or self.uid(kind, "", name, at)
            else:
                uid = ""  # An ordinary word, which a pod may happen to be named.
            if uid and self._name_of[uid] != self._name_of.get(own):
                pieces += [Piece(text[end : match.start()]), Piece(match[0], uid)]
                end = match.end()
        return [*pieces, Piece(text[end:])]
