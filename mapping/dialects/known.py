"""Reads spans and log records with the registry's producers, behind the interface that reconstruction uses."""

from collections.abc import Iterable
from functools import lru_cache
from operator import attrgetter

from msgspec.structs import replace

from mapping.dialects import by_shape, claims, context, conversation
from mapping.dialects.messages import blocks
from mapping.dialects.messages.reader import MessageReader
from mapping.dialects.producer import GenAiExtensions, Producer, ReadContext, SpanReader
from mapping.dialects.registry import PRODUCERS
from mapping.dialects.repeats import KnownContentFilter
from mapping.dialects.tools.file_changes import changes_of
from mapping.items import Item, Log
from mapping.json_values import as_count, as_list, as_object, as_text, bounded, is_cut, structured
from mapping.model.message_parts import MessagePart, Prompt, Reply, ToolRequest, Unread
from mapping.model.steps import AgentRun, Exchange, OtherStep, Step, ToolRun

_MARKER_KEYS = frozenset(key for producer in PRODUCERS for key in producer.marker_keys)
_NO_MARKERS: frozenset[str] = frozenset()
_OUTPUT_UNWRAPPERS = tuple(producer.unwrap_output for producer in PRODUCERS if producer.unwrap_output)
_GENAI_EXTENSIONS = GenAiExtensions.merged(producer.genai for producer in PRODUCERS)
# A harness's shim gives the producer's name, in lower case with hyphens, as the service.
_INJECTED_TAGS_BY_SERVICE: dict[str | None, tuple[str, ...]] = {
    producer.name.lower().replace(" ", "-"): producer.injected_tags for producer in PRODUCERS
}
# Any span or log record may have these (docs/shims.md).
_SHIM_KEYS = frozenset(
    f"vac.{name}" for name in ("gaps", "order", "launch", "delta", "aside", "result.source", "file_change", "data")
)


class KnownDialects:
    """Implements `mapping.model.dialects.Dialects` with the producers of the registry."""

    conversation_in = staticmethod(conversation.conversation_in)
    user_in = staticmethod(context.user_in)
    environment_in = staticmethod(context.environment_in)
    tool_output = staticmethod(blocks.tool_output)
    file_changes = staticmethod(changes_of)
    claims_in = staticmethod(claims.claims_in)
    add_stop_reason = staticmethod(claims.add_stop_reason)
    statement_of = staticmethod(claims.statement_of)
    messages_in = staticmethod(claims.messages_in)
    has_empty_message = staticmethod(claims.has_empty_message)
    content_keys = staticmethod(claims.content_keys)

    def read_steps(self, items: Iterable[Item]) -> list[Step]:
        read_context = new_read_context()
        # Reading in order of time lets the message reader skip the history that each call resends.
        steps = [read_step(item, read_context) for item in sorted(items, key=attrgetter("start"))]
        if read_context.revisions:
            for producer in PRODUCERS:
                if producer.revise and producer.revise in read_context.revisions:
                    steps = producer.revise(steps)
        return by_shape.revise(steps, read_context.unknown_steps)

    def repeat_filter(self) -> KnownContentFilter:
        return KnownContentFilter()


def new_read_context() -> ReadContext:
    """Make the context in which to read the items of one record."""
    return ReadContext(MessageReader(), _GENAI_EXTENSIONS, _OUTPUT_UNWRAPPERS)


def read_step(item: Item, read_context: ReadContext) -> Step:
    """Read an item with the first producer that knows it, and add what holds for every producer."""
    step, injected_tags = _read_with_first_producer(item, read_context)
    if isinstance(step, Exchange):
        _mark_injected_text(step, injected_tags)
        if step.inputs and type(step.inputs[-1]) in (Reply, ToolRequest):
            _remove_output_from_input(step)
        if Unread in map(type, step.inputs) or Unread in map(type, step.outputs):
            _declare_unread_parts(step)
    elif type(step) is ToolRun:
        step.take_failure_of_span()
    # No length limit applies to a transcript, where a tool may well have printed only the head of a JSON file.
    if item.origin.resource.snapshot is None:
        _declare_cuts(step)
    if item.dropped:
        step.declare("dropped-attributes", count=item.dropped)
    if not _SHIM_KEYS.isdisjoint(step.attributes):
        _read_shim_attributes(step)
    return step


def _read_with_first_producer(item: Item, read_context: ReadContext) -> tuple[Step, tuple[str, ...]]:
    """Return the step, and the tags that the harness of the producer which read it adds to prompts."""
    attributes = item.attributes
    markers = _NO_MARKERS if _MARKER_KEYS.isdisjoint(attributes) else _MARKER_KEYS.intersection(attributes)
    for read, injected_tags in _readers_for(markers, item.origin.scope.get("name")):
        if step := read(item, read_context):
            return step, injected_tags
    if by_shape.is_plain(item):
        step = _read_unknown(item, from_agent=False)
    else:
        step = by_shape.read_model_call(item) or _read_unknown(item, from_agent=by_shape.holds_model_data(item))
    read_context.unknown_steps.add(step)
    return step, ()


@lru_cache(maxsize=256)
def _readers_for(markers: frozenset[str], scope: str | None) -> tuple[tuple[SpanReader, tuple[str, ...]], ...]:
    """Return the readers that may know an item with these marker keys and this scope, each with its injected tags."""
    candidates = [producer for producer in PRODUCERS if _may_know(producer, markers, scope)]
    return tuple((producer.read, producer.injected_tags) for producer in candidates if producer.read)


def _may_know(producer: Producer, markers: frozenset[str], scope: str | None) -> bool:
    takes_every_item = not (producer.marker_keys or producer.scopes)
    return takes_every_item or scope in producer.scopes or not markers.isdisjoint(producer.marker_keys)


def _remove_output_from_input(step: Exchange) -> None:
    """Take a call's own output off the end of its input, where a tracer wrote the history after it had grown."""
    output = _said_by_model(step.outputs)
    if output and not step.delta and _said_by_model(step.inputs[-len(output) :]) == output:
        step.inputs = step.inputs[: -len(output)]


def _said_by_model(parts: list[MessagePart]) -> list[object]:
    said = (part for part in parts if isinstance(part, Reply | ToolRequest))
    return [part.text if isinstance(part, Reply) else (part.id, part.name, part.arguments) for part in said]


def _declare_unread_parts(step: Exchange) -> None:
    """Declare a gap for each kind of unread part in a model call. An agent run keeps them only in its attributes."""
    if isinstance(step, AgentRun):
        # Its messages mostly repeat those of its model calls, so nothing need be missing.
        step.inputs = [part for part in step.inputs if type(part) is not Unread]
        step.outputs = [part for part in step.outputs if type(part) is not Unread]
        step.repeated |= step.content
        return
    for reason in sorted({part.reason for part in step.inputs + step.outputs if isinstance(part, Unread)}):
        step.declare_unread(reason)


def _mark_injected_text(step: Exchange, producer_tags: tuple[str, ...]) -> None:
    """Tell the prompts which elements their own harness may have added. Anywhere else, a user typed such an element."""
    tags = producer_tags or _INJECTED_TAGS_BY_SERVICE.get(step.item.origin.resource.service, ())
    if stated := step.attributes.pop("vac.injected_tags", None):
        tags += tuple(tag for tag in as_list(structured(stated)) if isinstance(tag, str))
    if tags:
        step.inputs = [
            replace(part, injected_tags=tags) if type(part) is Prompt and "<" in part.text else part
            for part in step.inputs
        ]


def _declare_cuts(step: Step) -> None:
    """Declare a gap for each value that a length limit cut. It could not be read, so the record keeps the fragment."""
    for holder in step.content, step.repeated:
        cut_keys = [key for key, value in holder.items() if is_cut(value)]
        for key in cut_keys:
            step.attributes[key] = holder.pop(key)
            step.declare("truncated", attribute=key)
    for event in step.content_events.copy():
        if any(map(is_cut, event.attributes.values())):
            step.content_events.remove(event)
            step.events = [*step.events, event]
            step.declare("truncated", event=event.name)
    if type(step) is ToolRun and is_cut(step.arguments):
        step.arguments_truncated = True


def _read_unknown(item: Item, *, from_agent: bool) -> OtherStep:
    other = OtherStep.of(item, "OTHER")
    other.from_agent = from_agent
    if isinstance(item, Log):
        other.event_type = item.name or "log"
        data = {"body": item.body, "severity": item.severity or None}
        other.data = {key: value for key, value in data.items() if value is not None} or None
    return other


def _read_shim_attributes(step: Step) -> None:
    attributes = step.attributes
    resource = step.item.origin.resource
    step.order = as_count(attributes.pop("vac.order", None))
    if gaps := attributes.pop("vac.gaps", None):
        step.gaps += resource.declared_gaps(gaps)
    step.launch = as_text(attributes.pop("vac.launch", None)) or step.launch
    if isinstance(step, Exchange):
        step.delta = attributes.pop("vac.delta", step.delta) is True
        step.side_call = attributes.pop("vac.aside", step.side_call) is True
    elif isinstance(step, ToolRun):
        if citation := attributes.pop("vac.result.source", None):
            step.result_source = resource.cite(citation)
        if change := attributes.pop("vac.file_change", None):
            step.file_change = as_object(structured(change))
    elif isinstance(step, OtherStep) and "vac.data" in attributes:
        data = bounded(structured(attributes.pop("vac.data")))
        step.data = (step.data or {}) | (data if isinstance(data, dict) else {"value": data})
