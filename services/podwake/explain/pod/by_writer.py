"""Who or what changed a workload, so that it scaled down or rolled out."""

from itertools import pairwise

from podwake.explain import format
from podwake.explain.actors import who_wrote
from podwake.explain.answer import fact
from podwake.explain.pod.by_owner import last_drop
from podwake.explain.pod.cause import Cause
from podwake.explain.pod.ending import Ending
from podwake.explain.pod.events import between, detail_of, events_about, reported
from podwake.explain.pod.replacement import rollout_target
from podwake.explain.pod.wording import filled
from podwake.explain.template_diff import differences
from podwake.explain.workload.edits import BUILT_IN_MANAGERS
from podwake.kinds.autoscaler import Autoscaler
from podwake.kinds.base import Object
from podwake.kinds.daemon_set import DaemonSet
from podwake.kinds.template import Template
from podwake.kinds.workload import Workload
from podwake.model.past import SKEW, Version, Where

_RESCALE_WITHIN = 5
_MOST_DIFFERENCES = 4
_RESCALED = {
    "rescaled-below-target": ", as all its metrics were below target",
    "rescaled-to-maximum": ", to bring it within maxReplicas",
}


def scaled(ending: Ending) -> Cause | None:
    """The autoscaler or the field manager behind the scale-down."""
    drop = ending.owner and last_drop(ending.owner, ending.start)
    if drop and ending.deployment:
        own, drop = drop[1], last_drop(ending.deployment, drop[1])
        if drop and drop[1].state.replicas != own.state.replicas:
            return None
    if not drop:
        return None
    version = drop[1]
    workload = version.state
    if workload.owner_uid:
        return Cause("spec-change", "inferred", f"under {format.owner_of(workload)}")
    writer = format.sole_writer(workload.scaled_by)
    if cause := _autoscaled(ending, version, writer):
        return cause
    track = ending.deployment or ending.owner
    assert track
    if cause := _audited(ending, track.until(version)[-1], version):
        return cause
    if writer is None:
        return None
    wrote = fact(version, f"the field manager {writer} set its replicas")
    return Cause("spec-change", "observed", f"by {writer}", [wrote], writer)


def template_changed(ending: Ending) -> Cause | None:
    """What the rollout changed, and the field manager that did it."""
    old, new, latest = _templates(ending)
    change = latest.change if latest else None
    found = differences(old.spec, new.spec, change.parts if change else None) if old and new else []
    writer = change.writer.manager if change and change.writer else None
    facts = []
    if (
        change
        and (edit := _edit(ending, change.generation))
        and (audited := _audited(ending, *edit))
    ):
        facts, writer = audited.evidence, audited.actor
    if not found and not writer:
        return None
    text = f"by {writer}" if writer else ""
    text += f": {format.listed(found, _MOST_DIFFERENCES)}" if found else ""
    return Cause(
        "spec-change", "observed" if ending.deployment else "inferred", text, facts, writer
    )


def _edit(ending: Ending, generation: int) -> tuple[Version[Object], Version[Object]] | None:
    """The workload's versions on either side of the write that made that generation."""
    track = ending.lineage[1 if ending.deployment else 0]
    for old, new in pairwise(track.versions):
        if getattr(old.state, "generation", 0) < generation == getattr(new.state, "generation", 0):
            return old, new
    return None


def _audited(ending: Ending, old: Version[Object], new: Version[Object]) -> Cause | None:
    found = who_wrote(ending.past, old, new)
    if found.confidence != "observed":
        return None
    told = found.fact(format.titled(new.state))
    return Cause("spec-change", "observed", f"by {found.actor}", [told], found.actor)


def _templates(ending: Ending) -> tuple[Template | None, Template | None, Template | None]:
    """The pod's template, the new one, and the one whose `change` tells how that came about."""
    if ending.replica_sets and ending.owner:
        target = rollout_target(ending)
        new = target.state.template if target else None
        deployment = ending.deployment and ending.deployment.before(ending.start)
        latest = deployment.template if deployment else None
        if new and latest and latest.spec != new.spec:  # It has been changed again.
            latest = None
        return ending.owner.state.template, new or latest, latest
    if not ending.lineage:
        return None, None, None
    where: Where[Workload | DaemonSet] = Where((Workload, DaemonSet), uids=[ending.pod.owner_uid])
    (track,) = ending.past.tracks(where, ending.pod.created_at, ending.start.at + SKEW)
    seen = [v.state.template for v in track.until(ending.start)]
    steps = [(a, b) for a, b in pairwise(seen) if a and b and a.change != b.change]
    return (steps[0][0], steps[-1][1], steps[-1][1]) if steps else (None, None, None)


def _autoscaled(ending: Ending, version: Version[Workload], writer: str | None) -> Cause | None:
    workload, past = version.state, ending.past
    for hpa in past.states(Where(Autoscaler, [workload.namespace]), version.at + _RESCALE_WITHIN):
        if (hpa.target_kind, hpa.target_name) != (workload.kind, workload.name):
            continue
        text, actor = f"by {format.titled(hpa)}", "horizontal-pod-autoscaler"
        events = events_about(past, hpa.namespace, [hpa.uid], version.at - SKEW, version.at + SKEW)
        for event in between(events, version.at - _RESCALE_WITHIN, version.at + _RESCALE_WITHIN):
            detail = detail_of(event.state)
            ours = event.state.reason == "SuccessfulRescale" and event.at > version.at - 1
            if ours and detail.numbers.get("new") == workload.replicas:
                text += filled(_RESCALED, detail)
                return Cause("autoscaling", "observed", text, [reported(event)], actor)
        if writer in BUILT_IN_MANAGERS:
            wrote = fact(version, f"the field manager {writer} set its replicas")
            return Cause("autoscaling", "inferred", text, [wrote], actor)
    return None
