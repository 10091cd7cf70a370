"""Check the finished entries against what the telemetry says of itself, and declare where they may be wrong.

No rule here knows a producer. A reason is a fixed phrase, and never holds recorded text. docs/record.md lists them.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import chain
from typing import Any

from mapping.items import Gap, Item, Span
from mapping.json_values import Json
from mapping.model.claims import Claims
from mapping.model.dialects import Dialects
from mapping.model.message_parts import MessagePart, Reply, Speech, StopReason, ToolRequest, ToolResult
from mapping.model.session import UNKNOWN, Entry
from mapping.model.steps import AgentRun, ModelCall, OtherStep, ToolRun, Usage
from mapping.session.history.turns import MODEL_OUTPUT_TYPES
from mapping.session.tree import Node, StatedRun, ThreadKey

# A model that ends its turn without a word still uses a few tokens.
_TOKENS_OF_EMPTY_REPLY = 8
# Searching all of the entries for a text costs as much as they are long. Past this many searches, a text counts as
# unread unless an entry has just that text.
MAX_SEARCHES = 500
# The tokens of these are not a conversation's.
_UNCOUNTED_KINDS = ("EMBEDDING", "RERANKER")


def check_record(nodes: list[Node], calls: list[Node], entries: list[Entry], dialects: Dialects) -> list[Gap]:
    """Return an `inconsistent` or `unread` gap for each span whose entries are in doubt.

    `calls` are the distinct model calls among the nodes.
    """
    claims = {node: dialects.claims_in(node.step.item.attributes) for node in calls}
    for node in calls:
        if node.entry and node.entry.stop_reason:
            dialects.add_stop_reason(claims[node], node.entry.stop_reason)
    node_of = {node.step.item: node for node in nodes}
    return [
        *(_inconsistent(node.step.item, reason) for node in calls for reason in _call_faults(node, claims[node])),
        *_missing_words(nodes, dialects),
        *_misnamed_calls(calls, entries),
        *_missing_calls(entries, node_of, claims),
        *_missing_results(entries, node_of),
        *_usage_gaps(nodes, entries, dialects),
        *_dialog_gaps(nodes, entries, calls),
        *_unread_gaps(nodes, entries, dialects),
    ]


def _gap(kind: str, item: Item, reason: str, details: Json | None = None) -> Gap:
    ids = {"trace-id": item.trace_id, "span-id": item.span_id}
    return Gap(kind, {key: value for key, value in ids.items() if value} | {"reason": reason} | (details or {}))


def _inconsistent(item: Item, reason: str, details: Json | None = None) -> Gap:
    return _gap("inconsistent", item, reason, details)


def _has_failed(node: Node) -> bool:
    item = node.step.item
    return isinstance(item, Span) and item.failed


def _is_whole_exchange(call: ModelCall) -> bool:
    """Tell whether a call should hold all of its input and output. A log of what is new has them on other lines."""
    is_from_a_shim = call.order is not None or call.item.origin.resource.snapshot is not None
    return not call.delta and bool(call.inputs or not is_from_a_shim)


def _call_faults(node: Node, claims: Claims) -> Iterator[str]:
    """Yield the ways in which one model call disagrees with itself."""
    call = node.call
    has_output = not MODEL_OUTPUT_TYPES.isdisjoint(map(type, call.outputs))
    if _is_whole_exchange(call) and not _has_failed(node):
        if call.inputs and not has_output and not _may_be_silent(call, claims):
            has_output_tokens = call.usage is not None and bool(call.usage.output)
            yield "output tokens but no output" if has_output_tokens else "a model call has input but no output"
        if has_output and not call.inputs and node.stated_run is None:
            yield "a model call has output but no input"
    usage = call.usage
    if usage and claims.total_tokens and not _adds_up(usage, claims):
        is_declared = any(gap.kind == "inconsistent" for gap in call.gaps)
        if not is_declared:
            yield "the stated total of tokens is not input plus output"


def _may_be_silent(call: ModelCall, claims: Claims) -> bool:
    """Tell whether the call says that the model gave no output, as opposed to saying nothing of it."""
    if claims.stopped_early:
        return True
    if call.usage is None or call.usage.output is None:
        return StopReason in map(type, call.outputs) and not claims.stopped_for_tools
    spoken_tokens = call.usage.output - (call.usage.reasoning or 0)
    return spoken_tokens <= (_TOKENS_OF_EMPTY_REPLY if call.outputs else 0)


def _adds_up(usage: Usage, claims: Claims) -> bool:
    """Tell whether the counted tokens explain the stated total, which may leave out the cache."""
    counted = (usage.input or 0) + (usage.output or 0)
    as_stated = (claims.input_tokens or 0) + (claims.output_tokens or 0)
    return claims.total_tokens in (counted, counted - (usage.cached or 0)) or claims.total_tokens == as_stated < counted


def _missing_words(nodes: list[Node], dialects: Dialects) -> Iterator[Gap]:
    """Find the messages that a report of a model call speaks of, and does not hold."""
    for node in nodes:
        step = node.step
        if type(step) is not ModelCall or step.gaps or step.item.dropped:
            continue
        # A call with no content at all has a gap of its own.
        if (step.inputs or step.outputs) and dialects.has_empty_message(step):
            yield _inconsistent(step.item, "a message has a role and no content")
        is_silent_log = step.delta and not node.primary.call.outputs
        if is_silent_log and dialects.claims_in(step.item.attributes).reply_length:
            yield _inconsistent(step.item, "a reply has a length and no content")


def _misnamed_calls(calls: list[Node], entries: list[Entry]) -> Iterator[Gap]:
    """Find the tool calls that have no name, or whose name was cut, as a later input shows by a longer one."""
    for entry in entries:
        if entry.name == UNKNOWN and entry.type == "tool-call":
            yield _inconsistent(entry.item, "a tool call has no name", {"call-id": entry.call_id})
    altered = [node for node in calls if not node.content_in_entries]
    names = {entry.call_id: entry.name for entry in entries if entry.type == "tool-call"} if altered else {}
    for node in altered:
        for part in node.call.inputs:
            if type(part) is ToolRequest and (name := names.get(part.id)) and part.name[:-1].startswith(name):
                del names[part.id]
                yield _inconsistent(node.step.item, "a tool call has two names", {"call-id": part.id})


def _is_next_call(entry: Entry, node: Node) -> bool:
    """Tell whether the entry is that of a model call whose messages show how its thread went on."""
    step = node.step
    if entry is not node.entry or entry.type != "assistant" or not isinstance(step, ModelCall):
        return False
    return bool(step.inputs) and not (step.delta or step.side_call)


def _missing_calls(entries: list[Entry], node_of: dict[Item, Node], claims: dict[Node, Claims]) -> Iterator[Gap]:
    """Find the tool calls that a stop reason or a result speaks of, and no entry has."""
    call_ids = {entry.call_id for entry in entries if entry.type == "tool-call"}
    stops_without_call: dict[ThreadKey, list[Node]] = {}
    has_answers = False
    for entry in entries:
        node = node_of[entry.item]
        if entry.type == "tool-call":
            del stops_without_call.get(node.thread, [])[-1:]
        elif _is_next_call(entry, node):
            has_answers = True
            if claims[node].stopped_for_tools:
                stops_without_call.setdefault(node.thread, []).append(node)
        # Before the first answer, the call may be in an earlier trace.
        elif entry.type == "tool-result" and has_answers and entry.call_id not in call_ids:
            yield _inconsistent(entry.item, "a tool result answers no call", {"call-id": entry.call_id})
    for node in chain.from_iterable(stops_without_call.values()):
        if ToolRequest not in map(type, node.call.outputs):
            yield _inconsistent(node.step.item, "a stop for tool calls but no call")


def _missing_results(entries: list[Entry], node_of: dict[Item, Node]) -> Iterator[Gap]:
    """Find the tool calls that have no result, though their agent went on as if it had one."""
    answered = {entry.call_id for entry in entries if entry.type == "tool-result" and _has_outcome(entry, node_of)}
    if answered.issuperset([entry.call_id for entry in entries if entry.type == "tool-call"]):
        return
    unanswered: dict[ThreadKey, list[Entry]] = {}
    for entry in entries:
        node = node_of[entry.item]
        if entry.type == "tool-call":
            if entry.call_id not in answered and not _is_run_by_provider(entry, node):
                unanswered.setdefault(node.thread, []).append(entry)
        elif entry.type == "user" and (node.thread is not None or not entry.internal):
            # The user may interrupt a call.
            unanswered.pop(node.thread, None)
        elif unanswered and _is_next_call(entry, node):
            for call in unanswered.pop(node.thread, ()):
                if call.agent is entry.agent:
                    yield _inconsistent(call.item, "a tool's result is missing", {"call-id": call.call_id})


def _has_outcome(result: Entry, node_of: dict[Item, Node]) -> bool:
    """Tell whether a result says what came of its call. A tool that ran may have returned nothing."""
    return result.content is not None or result.failed or type(node_of[result.item].step) is not ModelCall


def _is_run_by_provider(call: Entry, node: Node) -> bool:
    """Tell whether the model went on to reply within the same output, as it does after a built-in tool."""
    if not isinstance(node.step, ModelCall) or call.from_history:
        return False
    last = next((part for part in reversed(node.step.outputs) if type(part) is not StopReason), None)
    return type(last) is Reply


def _usage_gaps(nodes: list[Node], entries: list[Entry], dialects: Dialects) -> Iterator[Gap]:
    """Find the spans that report tokens which the entries do not count."""
    usages = [entry.usage for entry in entries if entry.usage]
    total_output = sum(usage.output or 0 for usage in usages)
    counted_outputs = {total_output, *(usage.output for usage in usages)}
    parents = {node.parent for node in nodes}
    for node in nodes:
        step = node.step
        if type(step) is AgentRun:
            # Its reader leaves out a total that also covers earlier runs.
            output = node.stated_usage.output if node.stated_usage else None
        elif type(step) is ToolRun or step.kind in _UNCOUNTED_KINDS or (type(step) is ModelCall and step.usage):
            continue
        else:
            # Producers agree on what output is, and not on whether input includes the cache.
            output = dialects.claims_in(step.item.attributes).output_tokens
        if not output:
            continue
        may_be_a_sum = node in parents or isinstance(step, AgentRun) or not isinstance(step.item, Span)
        if output > total_output or not (may_be_a_sum or output in counted_outputs):
            yield _inconsistent(step.item, "a span reports tokens that no entry counts")


def _dialog_gaps(nodes: list[Node], entries: list[Entry], calls: list[Node]) -> Iterator[Gap]:
    """Find what the user must have said or seen, and the dialog lacks."""
    if not any(entry.content and not entry.internal for entry in entries if entry.type in ("user", "assistant")):
        with_content = (node for node in calls if node.call.inputs and node.thread is None and not node.call.side_call)
        if first := next(with_content, None):
            yield _inconsistent(first.step.item, "model calls have content but there is no dialog")
    run_of = {node.step.item: node.stated_run for node in nodes if node.stated_run}
    if not run_of:
        return
    said = {(entry.type, _without_spaces(text)) for entry in entries for text in entry.dialog_texts or ()}
    spoken_in: dict[StatedRun, list[Entry]] = {run: [] for run in run_of.values()}
    for entry in entries:
        if entry.dialog_texts and not entry.from_history and entry.item in run_of:
            spoken_in[run_of[entry.item]].append(entry)
    for run, spoken in spoken_in.items():
        for reason in _run_faults(run, spoken, said):
            yield _inconsistent(run.node.step.item, reason)


def _run_faults(run: StatedRun, spoken: list[Entry], said: set[tuple[Any, str]]) -> Iterator[str]:
    if any(("user", _without_spaces(prompt)) not in said for prompt in run.prompts):
        yield "the run's prompt is not in the dialog"
    prompts = [text.strip() for entry in spoken if entry.type == "user" for text in entry.dialog_texts or ()]
    if not run.prompts.issuperset(prompts):
        yield "the dialog has a prompt that its run does not state"
    answer = _without_spaces(run.statement.answer or "")
    if answer and ("assistant", answer) not in said:
        replies = "".join(text for entry in spoken if entry.type == "assistant" for text in entry.dialog_texts or ())
        if answer not in _without_spaces(replies):
            yield "the run's answer is not in the dialog"


def _without_spaces(text: str) -> str:
    return "".join(text.split())


def _unread_gaps(nodes: list[Node], entries: list[Entry], dialects: Dialects) -> Iterator[Gap]:
    """Find the spans and log records that are left with messages which no entry holds. Name one attribute of each."""
    recorded = _RecordedContent(entries)
    for node in nodes:
        step = node.step
        if step.gaps and any(gap.kind == "unread" for gap in step.gaps):
            continue
        if type(step) is ToolRun:
            primary = node.primary.tool_run
            lacks_content = primary.arguments is None and primary.output is None
            key = next(iter(dialects.content_keys(step.attributes)), None) if lacks_content else None
        else:
            key = _first_key_with_unread_message(node, recorded, dialects)
        if key:
            yield _gap("unread", step.item, "it holds content that no entry has", {"attribute": key})


def _first_key_with_unread_message(node: Node, recorded: "_RecordedContent", dialects: Dialects) -> str | None:
    resource = node.step.item.origin.resource
    for attributes in _leftovers(node):
        for key, part in dialects.messages_in(attributes, resource, of_a_call=type(node.step) is ModelCall):
            if not recorded.holds(part):
                return key
    return None


def _leftovers(node: Node) -> list[Json]:
    """Return the attributes of a step, and of its events, that were not read into entries."""
    step = node.step
    span = node.entry.span if node.entry and isinstance(step.item, Span) else None
    if span:
        return [span.attributes, *[event.attributes for event in span.events]]
    # A shim has read its own format, and knows which of its lines are no messages.
    is_unknown_log = isinstance(step, OtherStep) and step.item.origin.resource.snapshot is None
    if isinstance(step, OtherStep) and is_unknown_log and step.data:
        return [step.attributes, step.data]
    return [step.attributes]


class _RecordedContent:
    """All that the entries say. Most records never ask, so it is gathered on first use."""

    def __init__(self, entries: list[Entry]) -> None:
        self._entries = entries
        self._searches_left = MAX_SEARCHES

    def holds(self, part: MessagePart) -> bool:
        """Tell whether some entry has the part's words, however they are spaced."""
        if isinstance(part, Speech):
            return self._holds_text(part.text)
        if isinstance(part, ToolRequest):
            return part.name == UNKNOWN or self._holds_text(part.name)
        if isinstance(part, ToolResult) and isinstance(part.output, str):
            return self._holds_text(part.output)
        return True

    def _holds_text(self, text: str) -> bool:
        text = _without_spaces(text)
        if text in self._texts:
            return True
        self._searches_left -= 1
        if self._searches_left < 0 or text not in self._joined:
            return False
        self._texts[text] = None
        return True

    @cached_property
    def _texts(self) -> dict[str, None]:
        texts = {"": None}
        for entry in self._entries:
            # An event's data is kept as it came, so it does not show that anything was read.
            is_read = entry.type != "system-event" or entry.name in ("system-prompt", "message")
            if is_read:
                told = (entry.attributes or {}).get("output-as-told")
                texts |= dict.fromkeys(map(_without_spaces, _texts_within([entry.name, entry.content, told])))
        return texts

    @cached_property
    def _joined(self) -> str:
        return "".join(self._texts)


def _texts_within(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _texts_within(member)
    elif value is not None:
        yield str(value)
