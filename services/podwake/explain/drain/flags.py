"""Which pods `kubectl drain` takes, and which flags it wants before it takes any."""

from collections.abc import Container
from typing import NamedTuple

from podwake.kinds.pod import Pod
from podwake.model import selectors
from podwake.model.selectors import Selector

IGNORE_DAEMONSETS = "--ignore-daemonsets"
DELETE_EMPTYDIR_DATA = "--delete-emptydir-data"
FORCE = "--force"
CONSENTS = (IGNORE_DAEMONSETS, DELETE_EMPTYDIR_DATA, FORCE)


class Flags(NamedTuple):
    consents: frozenset[str] = frozenset(CONSENTS)
    pod_selector: Selector = ()
    disable_eviction: bool = False
    skip_wait_for_delete_timeout: int = 0


class Treatment(NamedTuple):
    taken: bool
    needs: tuple[str, ...] = ()


def consents(*given: bool | None) -> frozenset[str]:
    """From the values of `CONSENTS`, in order. If none is given, all are assumed."""
    if all(value is None for value in given):
        return frozenset(CONSENTS)
    return frozenset(flag for flag, value in zip(CONSENTS, given, strict=True) if value)


def of_daemon_set(pod: Pod) -> bool:
    return pod.owner_kind == "DaemonSet" and pod.owner_api == "apps/v1"


def treatment(pod: Pod, flags: Flags, orphans: Container[str], now: float) -> Treatment:
    """kubectl's filters, in its order. `orphans` are the pods whose DaemonSet is gone."""
    patience = flags.skip_wait_for_delete_timeout
    if not selectors.matches(flags.pod_selector, pod.labels):
        return Treatment(False)
    if patience and pod.terminating and now - pod.deletion_at >= patience + 1:
        return Treatment(False)
    if pod.terminal:
        return Treatment(not pod.mirror)
    if of_daemon_set(pod) and pod.uid not in orphans:
        return Treatment(False, (IGNORE_DAEMONSETS,))
    if pod.mirror:
        return Treatment(False)
    data = (DELETE_EMPTYDIR_DATA,) if pod.spec and pod.spec.empty_dir else ()
    return Treatment(True, (*data, FORCE) if not pod.owner_uid or pod.uid in orphans else data)
