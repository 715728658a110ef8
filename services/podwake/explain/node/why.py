"""What happened to a node, live or deleted, and what it cost."""

from datetime import datetime

from podwake.explain import format, lookup
from podwake.explain.answer import (
    Explanation,
    Fact,
    NoRecord,
    QueryContext,
    Sections,
    coverage,
    fact,
    in_order,
    moment,
)
from podwake.explain.drain.why import DrainAnswer, WhyDrain, why_drain
from podwake.explain.gone import GoneList, gone_list
from podwake.explain.node import changes
from podwake.explain.pod import node_causes
from podwake.explain.pod.events import reported
from podwake.explain.pod.node_history import NodeHistory
from podwake.explain.request import Request, Time, seconds
from podwake.kinds.node import Node
from podwake.model.causes import CauseFilter
from podwake.model.past import FOREVER, Known, Track, Version, Where

_RECENT = 3600
_PODS_SHOWN, _EVENTS_SHOWN, _MOST_STEPS, _STEPS_IN_CONCLUSION = 20, 10, 40, 4
_PODS_FOLLOW_WITHIN = 300
"""How long after a node's deletion its pods are taken to have been collected."""


class NodeAnswer(Explanation, kw_only=True):
    name: str
    uid: str
    state: str
    """Such as `Ready, cordoned`, or `deleted`."""
    deleted_at: datetime | None
    since: datetime
    """The start of its latest trouble or, if it had none, of the last hour."""
    gone: GoneList
    """The pods on it that ended or restarted from then until the trouble was over."""
    drain: DrainAnswer | None
    """What `why drain` says of it. None for a deleted node."""

    @property
    def label(self) -> str:
        return self.state

    def details(self) -> Sections:
        drain = (
            [("Drain", [Fact(self.drain.conclusion)]), *self.drain.details()] if self.drain else []
        )
        return [("Pods that ended or restarted", self.gone.facts()), *drain]


class WhyNode(Request[NodeAnswer]):
    """What last happened to a node, up to now or to that time."""

    name: str
    at: Time | None = None


def why_node(context: QueryContext, request: WhyNode) -> NodeAnswer:
    found, at = lookup.namesakes(context, (Node,), request.name), seconds(request.at)
    return explain_node(context, lookup.holder_at(found, at), at)


def explain_node(context: QueryContext, known: Known, at: float | None) -> NodeAnswer:
    past, now = context.past, at or context.now
    coverage(context, until=now)  # refuses a time before history
    if not (tracks := past.tracks(Where(Node, uids=[known.uid]), 0, at or FOREVER)):
        raise NoRecord(f"Node {known.name} did not exist at that time")
    track, last = tracks[0], tracks[0].versions[-1]
    episode = changes.latest_episode(track)
    steps = episode.steps if episode else []
    if len(steps) > _MOST_STEPS:
        steps = [*steps[: _MOST_STEPS // 2], *steps[-_MOST_STEPS // 2 :]]
    told = [(new, text) for old, new in steps for text in changes.describe(past, old, new)]
    since, until = _period(track, episode, now)
    gone = gone_list(context, CauseFilter(since, until, node=known.name), _PODS_SHOWN)
    history = NodeHistory(past, known.name, since, until)
    state = "deleted" if last.deleted else format.node_state(track.state)

    if told:
        sentences = [f"Node {known.name} {_story(told, now)}"]
        sentences += [] if last.deleted else [f"It is now {state}"]
    else:
        sentences = [
            f"Node {known.name} is {state}, and history shows no failure, cordon or new taint"
        ]
    notice = steps and node_causes.spot_interruption(history, steps[-1][1])
    root = notice or (steps and node_causes.being_removed(history, steps[-1][0]))
    if root:
        sentences.append(f"This was {root.text}")
    sentences.append(_cost(gone, "In that time" if episode else "In the last hour"))
    events = {v.state.uid: v for v in history.events if since - 60 <= v.state.last_at <= until}
    evidence = [Fact("it was created", moment(known.created_at))]
    evidence += [fact(version, f"it {text}") for version, text in told]
    evidence += map(reported, [*events.values()][-_EVENTS_SHOWN:])
    covered = coverage(context, since, None if at is None and not last.deleted else until)
    unseen = covered.misses(now)
    asked = WhyDrain([known.name], at=moment(at) if at else None)
    drain = None if last.deleted else why_drain(context, asked)
    # The command's exit code is the drain's, so the conclusion says why that is not 0.
    stuck = f" {drain.conclusion}" if drain and not drain.goes_through else ""
    return NodeAnswer(
        cluster=context.cluster,
        conclusion=f"{'. '.join(sentences)}.{stuck}",
        confidence="unknown" if unseen and not last.deleted else "inferred" if root else "observed",
        evidence=in_order(evidence),
        coverage=covered,
        name=known.name,
        uid=known.uid,
        state=state,
        deleted_at=moment(last.at) if last.deleted else None,
        since=moment(since),
        gone=gone,
        drain=drain,
    )


def _period(track: Track[Node], episode: changes.Episode | None, now: float) -> tuple[float, float]:
    if episode is None:
        return max(now - _RECENT, track.state.created_at), now
    first, last = episode.steps[0][1], episode.steps[-1][1]
    # Each kind has its own watch, so a pod's eviction can be seen just before the cordon.
    since = (first.when[0] or first.when[1]) - 1
    if last.deleted:
        return since, min(now, last.at + _PODS_FOLLOW_WITHIN)
    return since, min(now, last.at + 1) if episode.over else now


def _story(told: list[tuple[Version[Node], str]], now: float) -> str:
    """The first steps and the last, each with the time since the one before."""
    if len(told) > _STEPS_IN_CONCLUSION:
        told = [*told[: _STEPS_IN_CONCLUSION - 1], told[-1]]
    (previous, text), *rest = told
    story = f"{text} {format.ago(previous.when, now)}"
    for version, text in rest:
        pause = version.when[1] - previous.when[1]
        exact = not (version.when[0] or previous.when[0])
        story += f"; {f'{format.span(pause)} later' if exact and pause >= 1 else 'then'} it {text}"
        previous = version
    return story


def _cost(gone: GoneList, when: str) -> str:
    pods, restarts = sum(c.pods for c in gone.counts), sum(c.restarts for c in gone.counts)
    least = "at least " if gone.unexamined else ""
    found = [f"lost {least}{format.counted(pods, 'pod')} ({gone.by_cause()})"] if pods else []
    found += [f"had {least}{format.counted(restarts, 'container restart')}"] if restarts else []
    if not found and gone.unexamined:
        return "History has yet to work out what became of its pods"
    return f"{when} it {' and '.join(found) or 'lost no pod'}"
