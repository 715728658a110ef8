"""The controllers above pods, and the disruption controller's index of some budgets."""

from collections.abc import Collection, Iterable

from podwake.controllers.disruption.index import Index
from podwake.explain.placement.records import Records
from podwake.explain.workload.owners import owner_is_recorded
from podwake.kinds.base import Object
from podwake.kinds.budget import Budget
from podwake.kinds.pod import Pod
from podwake.kinds.workload import STATEFUL_SET, Workload
from podwake.model.past import Where
from podwake.model.view import View


def read_owners(records: Records, owned: Iterable[Object]) -> list[Workload]:
    """Their recorded controllers, and those controllers' own."""
    uids = {thing.owner_uid for thing in owned if owner_is_recorded(thing)}
    owners = list(records.by_uid(Workload, uids).values())
    above = {owner.owner_uid for owner in owners if owner_is_recorded(owner)}
    return owners + list(records.by_uid(Workload, above - uids).values())


def owner_of(records: Records, thing: Object) -> Workload | None:
    if not owner_is_recorded(thing):
        return None
    owner = records.by_uid(Workload, (thing.owner_uid,)).get(thing.owner_uid)
    # A tenant can copy another namespace's UID into an ownerReference.
    return owner if owner and owner.namespace == thing.namespace else None


def is_sound(owner: Workload) -> bool:
    """Whether it has all its pods ready, and nothing can keep it from making another."""
    hindered = owner.failure or owner.terminating or (keeps_order(owner) and owner.replicas > 1)
    return owner.ready_replicas == owner.replicas and not hindered


def keeps_order(owner: Workload) -> bool:
    """Whether it makes a pod only once all before it are ready."""
    return owner.kind == STATEFUL_SET and owner.pod_management != "Parallel"


def workload_of(records: Records, pod: Pod) -> Workload | None:
    """What a user would scale: the Deployment rather than its ReplicaSet."""
    owner = owner_of(records, pod)
    return owner and (owner_of(records, owner) or owner)


def workload_name(records: Records, pod: Pod) -> str:
    if workload := workload_of(records, pod):
        return f"{workload.kind} {workload.name}"
    return f"{pod.owner_kind} {pod.owner_name}" if pod.owner_uid else f"pod {pod.name}"


def indexed(records: Records, budgets: Collection[Budget]) -> Index:
    """These budgets, with their pods and those pods' owners."""
    wanted = [(budget.namespace, budget.selector) for budget in budgets]
    records.read_pods_matching(wanted)
    pods = {pod.uid: pod for one in wanted for pod in records.pods_matching(*one)}
    owners = read_owners(records, pods.values())
    view = View()
    index = Index(view)
    for state in (*budgets, *pods.values(), *owners):
        index.apply(view.apply(state))
    # Only an owner's other pods tell a pod that is missing from one that is not selected.
    complete = {one.uid for one in owners if index.pods_owned.get(one.uid, 0) >= one.replicas}
    namespaces = {budget.namespace for budget in budgets}
    if incomplete := index.pods_owned.keys() - complete:
        for pod in records.past.states(Where(Pod, owners=incomplete), records.at):
            if pod.uid not in pods and pod.active and pod.namespace in namespaces:
                index.apply(view.apply(pod))
    return index
