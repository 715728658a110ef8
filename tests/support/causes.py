"""Writes into a `Story` what Kubernetes and its add-ons do to a pod, and asks why."""

import json

from msgspec import structs

from podwake.explain.pod.why import WhyPod
from podwake.kinds.event import Event, project_event
from podwake.kinds.times import stamp


def why(story, pod):
    story.wait(1)
    return story.ask(WhyPod(pod.uid))


def chain(answer):
    return [link.mechanism for link in answer.chain]


def report(story, subject, source, reason, message="", container=None, within=""):
    """An Event as that component writes it, through ingest's own projection."""
    about = {"kind": subject.kind, "name": subject.name, "uid": subject.uid}
    about |= {"fieldPath": f"spec.containers{{{container}}}"} if container else {}
    body = {"metadata": {"name": "e", "uid": "e"}, "involvedObject": about, "reason": reason}
    body |= {"message": message, "source": {"component": source}, "lastTimestamp": stamp(story.now)}
    fields = structs.asdict(project_event(json.dumps(body).encode()))
    own = {k: v for k, v in fields.items() if k not in ("name", "uid", "created_at")}
    return story.add(Event, "e", **own | {"namespace": within or subject.namespace or "default"})


def evict(story, pod, reason="EvictionByEvictionAPI"):
    return story.terminate(pod, disruption_reason=reason, disruption_at=story.now)


def deleted_by(story, owner, pod):
    story.terminate(pod)
    report(story, owner, "controller", "SuccessfulDelete", f"Deleted pod: {pod.name}")
    return pod
