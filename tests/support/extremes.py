"""Draws extreme values for the fields of `MANIFESTS`, keeping those that the server accepts."""

import copy
import json
import string
from functools import partial

from tests.support.api import Refused
from tests.support.manifests import AT, MANIFESTS, METADATA, create

NUMBERS = (0, -1, 2**31 - 1, -(2**31), 9_999_999_999, 999_999_999_999, 2**63 - 1, -(2**63))
TIMES = (
    "0001-01-01T00:00:01Z",
    "1969-12-31T23:59:59Z",
    "2099-01-01T00:00:00Z",
    "9999-12-31T23:59:59Z",
)
QUANTITIES = ("0", "1n", "8Ei", "1e30")
ODD_TEXTS = ("", "\0", "a\nb\x1b[2J", "<b>'\"\\%s{0}", "💥" * 700, "../a b", "100%", "2147483648")
_FIELDS_PER_OBJECT = 10
_TRIES = 4
_LARGEST = 400_000


def noise(rng, length):
    """Text that Postgres cannot compress."""
    return "".join(rng.choices(string.ascii_lowercase + string.digits, k=length))


def places(value, at=()):
    """The path of every value in a manifest, those that hold others last."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from places(value[key], (*at, key))
    if at and at[-1] not in ("priorityClassName", "spec", "status", "metadata"):
        yield at


def extreme(rng, value):
    if isinstance(value, bool):
        return not value
    if isinstance(value, int):
        return rng.choice(NUMBERS)
    if isinstance(value, list):
        return rng.choice([[], value * 200])
    if isinstance(value, dict):
        texts = all(isinstance(item, str) for item in value.values())
        return value | {f"k{n}": noise(rng, 60) for n in range(500)} if texts else {}
    if value == AT:
        return rng.choice(TIMES)
    if value[:1].isdigit() and rng.random() < 0.7:
        return rng.choice(QUANTITIES)
    return rng.choice([*ODD_TEXTS, *(noise(rng, n) for n in (63, 253, 4000, 4000, 30_000))])


def _accepted(send, body):
    try:
        send(body, dryRun="All")
    except Refused as error:
        if error.status in (401, 429, 503):
            raise
        return False
    return True


class Draws:
    """Creates objects that between them have had an extreme value drawn for every field."""

    def __init__(self, rng):
        self.rng, self.accepted = rng, 0

    def create_all(self, api):
        made = []
        for kind, manifest in MANIFESTS.items():
            # Every kind's metadata takes the same path, so a few kinds stand for all.
            meta = METADATA if kind in ("Pod", "Event", "ReplicaSet", "PodDisruptionBudget") else {}
            fields = list(places(manifest | {"metadata": meta | {"name": ""}}))
            self.rng.shuffle(fields)
            for start in range(0, len(fields), _FIELDS_PER_OBJECT):
                vary = partial(self._vary, fields[start : start + _FIELDS_PER_OBJECT])
                name = f"{api.namespace}-{len(made)}"
                made.append(create(api, kind, name, manifest | {"metadata": METADATA}, vary))
        return made

    def _vary(self, fields, send, body):
        for *parents, last in fields:
            for _ in range(_TRIES):
                holder = tried = copy.deepcopy(body)
                try:
                    for key in parents:
                        holder = holder[key]
                    holder[last] = extreme(self.rng, holder[last])
                except LookupError:
                    break  # it is in the other request, or an earlier draw emptied what held it
                if len(json.dumps(tried)) < _LARGEST and _accepted(send, tried):
                    body, self.accepted = tried, self.accepted + 1
                    break
        return body
