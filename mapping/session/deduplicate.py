"""Find the reports of one model call, tool run or agent run, and have them merged so that each counts once.

A call is often reported several times: by a framework and by the client under it, or by a span and by log records.
"""

from mapping.items import Log, Span
from mapping.json_values import dump
from mapping.model.message_parts import ToolRequest
from mapping.model.steps import AgentRun, ModelCall, OtherStep, Step, ToolRun, Usage
from mapping.session.fragments import join_fragments
from mapping.session.merging import merge, reply_texts
from mapping.session.pairing import bare_names
from mapping.session.tree import Node

# The most spans, of HTTP and the like, that may lie between a client's report of a tool run and its server's.
_MAX_TRANSPORT_SPANS = 6
# The most instrumentations whose reports of one call are matched by their output.
_MAX_INSTRUMENTATIONS = 8


def merge_duplicates(nodes: list[Node]) -> None:
    """Set `merged_into` on each duplicate report, and complete the report that is kept from it."""
    calls = [node for node in nodes if type(node.step) is ModelCall]
    join_fragments(calls)
    _merge_nested_calls(nodes)
    _merge_calls_by_response_id(calls)
    has_several_instrumentations = len({_scope_key(node.step) for node in calls}) > 1
    if has_several_instrumentations:
        _merge_side_by_side_calls(calls)
        _merge_calls_by_output(calls)
    _merge_tool_runs([node for node in nodes if type(node.step) is ToolRun])
    _merge_logged_agent_runs(nodes)


def _token_counts(usage: Usage) -> tuple[int, int]:
    return usage.input or 0, usage.output or 0


def _usage_agrees(first: ModelCall, second: ModelCall) -> bool:
    """Tell whether the token counts of two reports allow them to be of one call."""
    if first.usage is None or second.usage is None:
        return True
    first_counts = _token_counts(first.usage)
    second_counts = _token_counts(second.usage)
    if first_counts == second_counts or (0, 0) in (first_counts, second_counts):
        return True
    # Layers differ on whether cached input counts, and on whether reasoning does.
    one_count_agrees = first.usage.input == second.usage.input or first.usage.output == second.usage.output
    first_replies = reply_texts(first)
    second_replies = reply_texts(second)
    replies_differ = bool(first_replies and second_replies) and first_replies != second_replies
    return one_count_agrees and not replies_differ


def _merge_nested_calls(nodes: list[Node]) -> None:
    """Merge model calls that nest with no tool run or agent run between them."""
    nearest_call: dict[Node | None, Node] = {}
    inner_calls: dict[Node, list[Node]] = {}
    for node in nodes:
        outer = nearest_call.get(node.parent)
        if type(node.step) is ModelCall and not node.merged_into:
            nearest_call[node] = node
            if outer:
                inner_calls.setdefault(outer, []).append(node)
        elif outer and type(node.step) is OtherStep:
            nearest_call[node] = outer
    deepest_first = sorted(inner_calls, key=lambda node: -node.depth)
    for outer in deepest_first:
        logs = [node for node in inner_calls[outer] if isinstance(node.step.item, Log)]
        spans = [node for node in inner_calls[outer] if isinstance(node.step.item, Span)]
        for inner in (logs, spans):
            if inner:
                _merge_or_mark_wrapper(outer, inner)


def _merge_or_mark_wrapper(outer: Node, inner: list[Node]) -> None:
    """Merge the inner calls into the outer if they report the same call. Otherwise, see if it only sums them up."""
    call = outer.call
    inner_counts = [_token_counts(node.call.usage) for node in inner if node.call.usage]
    if len(inner_counts) == 1:
        # Any others are attempts that failed.
        inner = [node for node in inner if node.call.usage]
    outer_counts = _token_counts(call.usage) if call.usage else None
    response_ids = {node.call.response_id for node in inner} - {None}
    all_repeat_outer = len(response_ids) <= 1 and inner_counts == [outer_counts] * len(inner)
    if len(inner) == 1 or all_repeat_outer:
        for node in inner:
            if _usage_agrees(call, node.call):
                merge(outer, node)
        return

    total_input = sum(input_count for input_count, _ in inner_counts)
    total_output = sum(output_count for _, output_count in inner_counts)
    is_counted_below = outer_counts == (total_input, total_output) or outer_counts in inner_counts
    if inner_counts and is_counted_below:
        call.usage = None
    if call.usage is None:
        own_reports = (node for node in inner if node.step.item.origin.sender == outer.step.item.origin.sender)
        outer.is_wrapper = not call.outputs or any(node.call.outputs for node in own_reports)


def _overlap_in_time(first: Step, second: Step) -> bool:
    # A coarse clock gives a short step no length.
    return first.start == second.start or (first.start < second.end and second.start < first.end)


def _are_simultaneous(first: Step, second: Step) -> bool:
    """Tell whether two steps overlap in time, by times that mean something.

    A source that times nothing, such as the log of an API, seems to have done all at once. It lists each step once.
    """
    both_untimed = all(isinstance(step.item, Span) and step.start == step.end for step in (first, second))
    from_one_untimed_source = both_untimed and first.item.origin.scope == second.item.origin.scope
    return _overlap_in_time(first, second) and not from_one_untimed_source


def _merge_calls_by_response_id(calls: list[Node]) -> None:
    latest_by_id: dict[str, Node] = {}
    for node in calls:
        response_id = node.call.response_id
        if node.merged_into or not response_id:
            continue
        earlier = latest_by_id.get(response_id)
        if earlier and _is_same_response(earlier.primary.call, node.call):
            merge(earlier.primary, node)
        latest_by_id[response_id] = node


def _is_same_response(earlier: ModelCall, later: ModelCall) -> bool:
    """Tell whether two reports with one response id are of one call. A cache or a test double gives one id to many."""
    if not _usage_agrees(earlier, later):
        return False
    either_is_log = isinstance(earlier.item, Log) or isinstance(later.item, Log)
    both_have_inputs = bool(earlier.inputs and later.inputs)
    return (either_is_log and not both_have_inputs) or _are_simultaneous(earlier, later)


def _merge_side_by_side_calls(calls: list[Node]) -> None:
    """Merge the reports of two instrumentations that share no context, so that neither is the other's parent."""
    latest_by_counts: dict[tuple[int, int], Node] = {}
    for node in calls:
        call = node.call
        if node.merged_into or call.usage is None:
            continue
        earlier = latest_by_counts.setdefault(_token_counts(call.usage), node)
        if _is_side_by_side_report(earlier, node):
            merge(earlier, node)
        # Merging may have changed the counts.
        latest_by_counts[_token_counts(call.usage)] = node.primary


def _is_side_by_side_report(earlier_node: Node, later_node: Node) -> bool:
    """Tell whether two reports with the same token counts are of one call, seen by two instrumentations."""
    earlier = earlier_node.call
    later = later_node.call
    if earlier.item.origin.scope == later.item.origin.scope:
        return False
    if not _overlap_in_time(earlier, later):
        return False
    have_outputs = bool(earlier.outputs and later.outputs)
    if have_outputs and reply_texts(earlier) != reply_texts(later):
        return False
    # The inner report of a stream may end last, when the stream is closed. Then the words have to show it.
    if earlier.end < later.end and not (have_outputs and _output_key(earlier) == _output_key(later)):
        return False
    return not _has_run_above(later_node, deeper_than=earlier_node.depth)


def _merge_calls_by_output(calls: list[Node]) -> None:
    """Merge the reports of two instrumentations by their output, since a streamed call may have no token counts."""
    distinct = [node for node in calls if not node.merged_into]
    if all(node.call.usage for node in distinct):
        return
    # Calls that run in parallel may give one output, so a call takes one report from each instrumentation.
    unpaired: dict[tuple[str, str], list[Node]] = {}
    scopes = list(dict.fromkeys(_scope_key(node.step) for node in distinct))[:_MAX_INSTRUMENTATIONS]
    for node in distinct:
        output = _output_key(node.call)
        if output is None:
            continue
        own_scope = _scope_key(node.step)
        waiting = unpaired.get((output, own_scope), [])
        while waiting and not _overlap_in_time(waiting[-1].call, node.call):
            waiting.pop()
        if waiting and _is_other_instrumentations_report(waiting[-1], node):
            merge(waiting.pop().primary, node)
            continue
        for scope in scopes:
            if scope != own_scope:
                unpaired.setdefault((output, scope), []).append(node)


def _scope_key(step: Step) -> str:
    return dump(step.item.origin.scope)


def _output_key(call: ModelCall) -> str | None:
    """Return what a call said and asked for, in a form that is the same in every report of it."""
    requests = [(part.name, part.arguments) for part in call.outputs if isinstance(part, ToolRequest)]
    replies = "".join(reply_texts(call)).strip()
    return dump([replies, requests]) if replies or requests else None


def _is_other_instrumentations_report(earlier: Node, later: Node) -> bool:
    """Tell whether two overlapping reports with the same output are of one call."""
    if earlier.user != later.user:
        return False
    return _usage_agrees(earlier.call, later.call) and not _has_run_above(later, deeper_than=earlier.depth)


def _has_run_above(node: Node, deeper_than: int) -> bool:
    """Tell whether one of the node's ancestors beyond that depth is a tool run or an agent run."""
    ancestor = node.parent
    while ancestor and ancestor.depth > deeper_than:
        if type(ancestor.step) in (ToolRun, AgentRun):
            return True
        ancestor = ancestor.parent
    return False


def _merge_tool_runs(runs: list[Node]) -> None:
    """Merge a tool run into the one above it, or into the latest with its call id, where they are the same run."""
    latest_by_id: dict[str, Node] = {}
    latest_by_bare_name: dict[str | None, Node] = {}
    latest_by_name: dict[str | None, Node] = {}
    for node in runs:
        run = node.tool_run
        outer = _step_above_transport(node)
        if outer and isinstance(outer.step, ToolRun) and _is_same_run(outer.step, run):
            merge(outer, node)
        elif run.name in latest_by_bare_name and _is_servers_report(latest_by_bare_name[run.name].tool_run, run):
            merge(latest_by_bare_name[run.name], node)
        elif run.name in latest_by_name and _is_second_report(latest_by_name[run.name].tool_run, run):
            merge(latest_by_name.pop(run.name), node)
        elif run.call_id and run.call_id in latest_by_id:
            earlier_node = latest_by_id[run.call_id].primary
            earlier = earlier_node.tool_run
            are_span_and_log = isinstance(earlier.item, Log) != isinstance(run.item, Log)
            if _is_same_run(earlier, run) and (are_span_and_log or _are_simultaneous(earlier, run)):
                merge(earlier_node, node)
        if run.call_id:
            latest_by_id[run.call_id] = node
        if not node.merged_into:
            latest_by_bare_name |= dict.fromkeys(bare_names(run.name), node)
            latest_by_name[run.name] = node


def _is_second_report(earlier: ToolRun, run: ToolRun) -> bool:
    """Tell whether another instrumentation reports, beside the earlier run, that same run."""
    if earlier.item.origin.scope == run.item.origin.scope:
        return False
    return _overlap_in_time(earlier, run) and _is_same_run(earlier, run)


def _is_servers_report(client: ToolRun, run: ToolRun) -> bool:
    """Tell whether a run that is not below the client's is its server's side, which has no id from the model."""
    is_within = client.start <= run.start < run.end <= client.end
    return is_within and run.call_id in (None, client.call_id) and _is_same_run(client, run)


def _step_above_transport(node: Node) -> Node | None:
    """Return the step above, passing over the few spans of a request that takes a tool call to its server."""
    outer = node.parent
    for _ in range(_MAX_TRANSPORT_SPANS):
        if outer is None or type(outer.step) is not OtherStep:
            break
        outer = outer.parent
    return outer.primary if outer else None


def _is_same_run(first: ToolRun, second: ToolRun) -> bool:
    """Tell whether two reports can be of one tool run. The first may be a client's, and the second its server's."""
    if _conflict(first.call_id, second.call_id) or _conflict(first.launch, second.launch):
        return False
    same_arguments = first.arguments is not None and first.arguments == second.arguments
    if _conflict(first.name, second.name):
        # A protocol's own spans seldom hold the arguments.
        arguments_agree = same_arguments or first.arguments is None or second.arguments is None
        return arguments_agree and second.name in bare_names(first.name)
    same_id = first.call_id is not None and first.call_id == second.call_id
    return same_id or same_arguments or first.arguments is None or second.arguments is None


def _conflict(first: str | None, second: str | None) -> bool:
    """Tell whether both values are known, and differ."""
    return first is not None and second is not None and first != second


def _merge_logged_agent_runs(nodes: list[Node]) -> None:
    """Merge each log record of an agent run into the agent span in which it was written."""
    for node in nodes:
        is_logged_run = type(node.step) is AgentRun and isinstance(node.step.item, Log)
        if is_logged_run and node.parent and type(node.parent.step) is AgentRun:
            merge(node.parent, node)
