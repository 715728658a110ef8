"""Records for the controllers' table tests, and random changes for their property tests."""

from msgspec import structs

from podwake.kinds.base import Requirement
from podwake.kinds.pod import Container, Pod
from podwake.kinds.workload import REPLICATION_CONTROLLER
from podwake.model.view import View

NOW = 1_000_000
WEB = {"app": "web"}
SELECTS_WEB = (Requirement("app", "In", ("web",)),)
RAN = (Container("app", started_at=NOW - 9),)

_REQUIREMENTS = (
    *SELECTS_WEB,
    Requirement("app", "In", ("web", "db")),
    Requirement("app", "NotIn", ("db",)),
    Requirement("tier", "Exists"),
    Requirement("tier", "DoesNotExist"),
)


def make(cls, name, owner=None, **fields):
    """Build a record whose UID is its name."""
    if owner:
        version = "v1" if owner.kind == REPLICATION_CONTROLLER else "apps/v1"
        named = {"owner_kind": owner.kind, "owner_name": owner.name, "owner_uid": owner.uid}
        fields = {"owner_api": version, **named, **fields}
    return cls(**{"namespace": "shop", "name": name, "uid": name, **fields})


def pod(name, owner=None, **fields):
    return make(Pod, name, owner, **{"labels": WEB, "phase": "Running", **fields})


class Cluster:
    """A view, and a controller's index over it."""

    def __init__(self, index, *objects):
        self.view = View()
        self.index = index(self.view)
        for obj in objects:
            self.put(obj)

    def put(self, obj, deleted=False, at=NOW):
        """Apply a change, and return the keys that the index marks for a decision."""
        return set(self.index.apply(self.view.apply(obj, deleted, at)))

    def churn(self, random, obj):
        """Store the object, or one field of it over its old state, or delete it."""
        old = self.view.kinds[obj.kind].get(obj.uid)
        if old and random.random() < 0.15:
            return self.put(old, deleted=True)
        if old and random.random() < 0.6:
            fields = [f for f in obj.__struct_fields__ if not f.startswith("owner")]
            changed = [f for f in fields if getattr(old, f) != getattr(obj, f)] or fields
            field = random.choice(changed)
            obj = structs.replace(old, **{field: getattr(obj, field)})
        return self.put(obj)


def some_selector(random):
    return tuple(random.sample(_REQUIREMENTS, random.randint(0, 2)))


def some_labels(random):
    return random.choice([WEB, WEB, {"app": "db"}, {**WEB, "tier": "front"}, {}])


def some_pod(random, owners, now=NOW, **fields):
    number = random.randrange(12)
    return pod(
        f"pod-{number}",
        random.choice([None, *owners]),
        namespace="shop" if number else "elsewhere",
        labels=some_labels(random),
        phase=random.choice(["Pending", "Running", "Running", "Running", "Failed", "Succeeded"]),
        ready=random.random() < 0.6,
        ready_at=random.choice([0, *range(now - 12, now + 2)]),
        deletion_at=random.choice([0, 0, 0, now]),
        **fields,
    )


def selected(view, by):
    """The pods that an object selects, found the slow way."""

    def holds(requirement, labels):
        return {
            "In": labels.get(requirement.key) in requirement.values,
            "NotIn": labels.get(requirement.key) not in requirement.values,
            "Exists": requirement.key in labels,
            "DoesNotExist": requirement.key not in labels,
        }[requirement.operator]

    if by.selector is None:
        return []
    near = [pod for pod in view.pods.values() if pod.namespace == by.namespace]
    return [pod for pod in near if all(holds(r, pod.labels) for r in by.selector)]
