"""Decides when a trace or a unit closes, and which conversation a trace belongs to."""

import math
from collections import defaultdict

from store.buffer.rows import TraceRow, UnitRow
from store.model import BufferPolicy, SpanOutline, UnitGroup

_MAX_DOUBLINGS = 32
_SMALL_TRACE_SPANS = 256
_SURVEY_GROWTH = 1.125


def observe(trace: TraceRow, outline: list[SpanOutline]) -> bool:
    """Update the trace with what its new spans show. Return whether to survey it: to read its earlier spans too.

    A large trace is surveyed only when it gets a root or has grown by an eighth, which keeps the total cost linear.
    """
    roots_before = trace.root, trace.remote
    trace.spans += len(outline)
    for span_id, parent_id, remote, conversation in outline:
        if span_id and not parent_id:
            trace.root = True
        elif remote:
            trace.remote = True
        if conversation and conversation.key != trace.conversation:
            trace.contested = trace.conversation is not None
            trace.conversation = conversation.key
    got_root = (trace.root, trace.remote) != roots_before
    has_grown = trace.spans >= trace.spans_surveyed * _SURVEY_GROWTH
    return needs_whole_outline(trace) and (trace.spans <= _SMALL_TRACE_SPANS or got_root or has_grown)


def needs_whole_outline(trace: TraceRow) -> bool:
    """Tell whether finding the trace's root or conversation takes its earlier spans too."""
    return trace.contested or (trace.remote and not trace.root)


def without_conversations(outline: list[SpanOutline]) -> list[SpanOutline]:
    """Return the outline with no say in the trace's conversation, as befits any sender but its first."""
    return [(span_id, parent_id, remote, None) for span_id, parent_id, remote, _ in outline]


def has_root(trace: TraceRow, outline: list[SpanOutline] | None) -> bool:
    """Tell whether the root has arrived. A span with a remote parent is one only while no other parent is missing.

    With no outline, such a span counts. Closing too soon costs one more version, and waiting would cost the idle time.
    """
    if trace.root or not trace.remote:
        return trace.root
    if outline is None:
        return True
    present = {span_id for span_id, _, _, _ in outline}
    missing = {(parent_id, remote) for span_id, parent_id, remote, _ in outline if span_id and parent_id not in present}
    return len(missing) == 1 and all(remote for _, remote in missing)


def conversation_of(trace: TraceRow, outline: list[SpanOutline] | None) -> UnitGroup | None:
    """Return the conversation that is named nearest the root, since sub-agents get ids of their own."""
    if trace.conversation is None or outline is None:
        return None
    if trace.contested:
        return _conversation_nearest_root(outline) or _first_conversation(outline)
    return _first_conversation(outline)


def _first_conversation(outline: list[SpanOutline]) -> UnitGroup | None:
    return next((conversation for _, _, _, conversation in outline if conversation), None)


def _conversation_nearest_root(outline: list[SpanOutline]) -> UnitGroup | None:
    """Search breadth first from the roots, and then from the spans whose parents are missing."""
    present = {span_id for span_id, _, _, _ in outline if span_id}
    children: dict[bytes, list[SpanOutline]] = defaultdict(list)
    roots: list[SpanOutline] = []
    orphans: list[SpanOutline] = []
    for span in outline:
        span_id, parent_id, _, _ = span
        if not span_id:
            continue
        if parent_id in present:
            children[parent_id].append(span)
        elif parent_id:
            orphans.append(span)
        else:
            roots.append(span)
    for level in roots, orphans:
        while level:
            if conversation := _first_conversation(level):
                return conversation
            level = [child for span_id, _, _, _ in level for child in children.pop(span_id, ())]
    return None


def may_move(trace: TraceRow, unit: UnitRow) -> bool:
    """Tell whether the trace may leave its unit. One that is in a vCon stays, since amendments must hold it too."""
    joined_after_last_claim = trace.joined > unit.claimed
    nothing_assembled = unit.uuid is None and unit.lease is None
    return joined_after_last_claim or nothing_assembled


def seconds_open(unit: UnitRow, policy: BufferPolicy, *, rooted: bool) -> float:
    """Return how long a trace stays open after its last arrival. Each vCon of its unit doubles the grace period."""
    if not rooted:
        return policy.idle
    doublings = 0 if unit.series else min(unit.version, _MAX_DOUBLINGS)
    return max(policy.grace, min(policy.grace * (1 << doublings), policy.idle))


def is_full(unit: UnitRow, size: int, policy: BufferPolicy) -> bool:
    """Tell whether `size` bytes fill one vCon. A snapshot is never full, since it amends the last and must be whole."""
    return size >= policy.unit_bytes and unit.series is None


def schedule(unit: UnitRow, last_trace_closes_at: float, policy: BufferPolicy) -> None:
    """Set the closing time of a unit whose data has changed, and make it due then."""
    if is_full(unit, unit.size, policy):
        unit.closes_at = unit.arrived_at
    elif unit.key:
        unit.closes_at = max(last_trace_closes_at, unit.arrived_at + policy.conversation_idle)
    else:
        unit.closes_at = last_trace_closes_at
    if not unit.needs_assembly:
        # Nobody waits for such a unit, so those of one second close in one transaction.
        unit.closes_at = math.ceil(unit.closes_at)
    unit.purge_at = None
    unit.forget_at = None
    unit.error = None
    if unit.lease is None:
        unit.wake_at = unit.closes_at
