"""Turn telemetry into a session, by running the stages of reconstruction in order."""

from itertools import chain
from operator import attrgetter

from mapping.items import Gap, Resource, Span
from mapping.json_values import Json, dump
from mapping.model.dialects import Dialects
from mapping.model.session import UNKNOWN, Entry, Session
from mapping.model.steps import ModelCall, is_from_agent
from mapping.session.deduplicate import merge_duplicates
from mapping.session.entries import write_entries
from mapping.session.ids import session_namespace
from mapping.session.leftovers import attach_leftovers
from mapping.session.placement import place_steps
from mapping.session.self_check import check_record
from mapping.session.tree import Node, build_tree, distinct_model_calls
from mapping.session.users import identify_users, users_in_dialog
from mapping.stages import Stages
from mapping.telemetry import Telemetry


def reconstruct(telemetry: Telemetry, dialects: Dialects, *, of_an_agent: bool = False) -> Stages[Session | None]:
    """Build the session that the telemetry describes. Return None if nothing in it is from an AI agent.

    With `of_an_agent`, the caller knows that it belongs to an agent's session, and only empty telemetry gives None.
    """
    steps = dialects.read_steps(telemetry.items)
    yield

    nodes, tree_gaps = build_tree(steps)
    from_agent = any(is_from_agent(node.step) for node in nodes)
    if not nodes or not (from_agent or of_an_agent):
        return None
    origins = [node.step.item.origin for node in nodes]
    resources = _resources_of(nodes)
    senders = {origin.sender for origin in origins}
    has_several_senders = len(senders.union(telemetry.first_senders.values())) > 1
    if has_several_senders:
        for node in nodes:
            node.from_first_sender = telemetry.is_from_first_sender(node.step.item)
    session_id = _session_id([node for node in nodes if node.from_first_sender] or nodes, dialects)
    namespace = session_namespace(session_id)
    main_user = identify_users(nodes, dialects)
    yield

    merge_duplicates(nodes)
    calls = distinct_model_calls(nodes)
    place_steps(nodes, calls, dialects)
    yield

    entries, agents, entry_gaps = write_entries(nodes, namespace, dialects)
    yield

    attach_leftovers(nodes, entries, dialects)
    has_content = any(entry.content is not None for entry in entries if entry.type in ("user", "assistant"))
    start, end = _start_and_end(nodes, entries)
    gaps = [
        *tree_gaps,
        *sorted(telemetry.conflicts, key=dump),
        *chain.from_iterable(map(_resource_gaps, resources)),
        *chain.from_iterable(node.step.gaps for node in nodes),
        *entry_gaps,
        *_content_gaps([node.call for node in calls], has_content),
        *check_record(nodes, calls, entries, dialects),
    ]
    if not end:
        gaps.append(Gap("no-time"))
    distinct_gaps = {dump(gap): gap for gap in gaps}
    return Session(
        id=session_id,
        namespace=namespace,
        start=start,
        end=end,
        users=users_in_dialog(entries, main_user),
        user_is_person=any(resource.person for resource in resources),
        agents=agents,
        entries=entries,
        resources=resources,
        senders=sorted(filter(None, senders)),
        team=min({origin.team for origin in origins if origin.team}, default=None),
        gaps=list(distinct_gaps.values()),
        files_seen=telemetry.files_seen,
        has_content=has_content,
        from_agent=from_agent,
    )


def _resources_of(nodes: list[Node]) -> list[Resource]:
    """Return the distinct resources, in an order that does not depend on that of their arrival."""
    resources = {node.step.item.origin.resource for node in nodes}
    return sorted(resources, key=dump) if len(resources) > 1 else list(resources)


def _attribute_sets_by_precedence(nodes: list[Node], resources: list[Resource]) -> list[Json]:
    """Return the attributes that may name the conversation: steps' from the root down, then resources'."""
    from_root_down = sorted(nodes, key=attrgetter("depth"))
    return [node.step.item.attributes for node in from_root_down] + [resource.attributes for resource in resources]


def _session_id(nodes: list[Node], dialects: Dialects) -> str:
    """Return the id of the transcript snapshot, else of the conversation, else of the first trace."""
    resources = _resources_of(nodes)
    attribute_sets = _attribute_sets_by_precedence(nodes, resources)
    candidates = chain(
        (resource.snapshot for resource in resources),
        map(dialects.conversation_in, attribute_sets),
        (node.step.item.trace_id for node in nodes),
    )
    return next(filter(None, candidates), UNKNOWN)


def _start_and_end(nodes: list[Node], entries: list[Entry]) -> tuple[int, int]:
    """Return the earliest and the latest known time, or zeros if none is known."""
    times = [entry.time for entry in entries]
    for node in nodes:
        times += node.step.item.start, node.step.item.end
    return min(filter(None, times), default=0), max(times, default=0)


def _resource_gaps(resource: Resource) -> list[Gap]:
    if not resource.dropped:
        return resource.gaps
    return [*resource.gaps, Gap("dropped-attributes", {"resource": True, "count": resource.dropped})]


def _content_gaps(calls: list[ModelCall], has_content: bool) -> list[Gap]:
    """Return a `no-content` gap if the session, or any model call in it, lacks its messages."""
    silent_calls = [call for call in calls if not call.outputs]
    any_call_has_output = len(silent_calls) < len(calls)
    count = sum(_lacks_content(call, has_content, any_call_has_output) for call in silent_calls)
    if count or not has_content:
        return [Gap("no-content", {"model-calls": count})]
    return []


def _lacks_content(call: ModelCall, session_has_content: bool, any_call_has_output: bool) -> bool:
    """Tell whether a call with no output ought to have had content."""
    failed = isinstance(call.item, Span) and call.item.failed
    if session_has_content and (call.side_call or failed):
        return False
    if call.delta:
        # Where replies are logged apart, a call that only used tools has none. It is a gap only if no call has one.
        return not any_call_has_output
    return not call.inputs
