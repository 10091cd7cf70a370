"""The older GenAI conventions: one event for each message, indexed attributes, and spans that name no operation."""

from typing import Any

from mapping.dialects.messages import unreadable
from mapping.dialects.messages.blocks import first, read_action, text_of, tool_input, tool_output
from mapping.dialects.messages.bodies import is_request
from mapping.dialects.messages.indexed import take_list
from mapping.dialects.messages.shapes import read_message, read_messages, unread
from mapping.dialects.producer import Producer, ReadContext
from mapping.items import Event, Item, Log, Resource
from mapping.json_values import Json, as_list, as_object, as_text, first_text, is_cut, structured
from mapping.model.message_parts import MessagePart, StopReason, ToolRequest, ToolResult
from mapping.model.steps import Exchange, ModelCall, Step, ToolRun

_SYSTEM_EVENT = "gen_ai.system.message"
_CHOICE_EVENT = "gen_ai.choice"
_ROLES_BY_EVENT = {
    _SYSTEM_EVENT: "system",
    "gen_ai.user.message": "user",
    "gen_ai.assistant.message": "assistant",
    "gen_ai.tool.message": "tool",
    _CHOICE_EVENT: "assistant",
}
# Of the log records with one timestamp, the system prompt is the first and the choice is the last.
_SEQUENCE_BY_EVENT = dict.fromkeys(_ROLES_BY_EVENT, 1) | {_SYSTEM_EVENT: 0, _CHOICE_EVENT: 2}
_MESSAGE_LIST_EVENTS = ("gen_ai.content.prompt", "gen_ai.content.completion")
_OUTPUT_MESSAGES = "gen_ai.output.messages"
_MODEL_CALL_KEYS = frozenset(
    {
        "gen_ai.request.model",
        "gen_ai.response.model",
        "gen_ai.input.messages",
        _OUTPUT_MESSAGES,
        "gen_ai.prompt",
        "gen_ai.prompt.0.content",
        "gen_ai.request.messages",
        "gen_ai.usage.input_tokens",
        "gen_ai.usage.prompt_tokens",
    }
)


def infer_operation(item: Item, context: ReadContext) -> str | None:
    """Return what a span without `gen_ai.operation.name` does, to judge by its other attributes."""
    attributes = item.attributes
    if operation := first_text(attributes, context.genai.operation_keys):
        return operation
    if "gen_ai.tool.name" in attributes:
        return "execute_tool"
    keys = _MODEL_CALL_KEYS.intersection(attributes)
    # A tracer of functions, such as OpenLIT's, puts whatever one returned where a model's messages belong.
    is_function = keys == {_OUTPUT_MESSAGES} and not is_request(structured(attributes[_OUTPUT_MESSAGES]))
    if keys and not is_function:
        return "embeddings" if "embed" in item.name.lower() else "chat"
    return None


def read(item: Item, context: ReadContext) -> ModelCall | None:
    """Read a log record that holds one message of a model call."""
    if not isinstance(item, Log) or item.name not in _ROLES_BY_EVENT:
        return None
    call = ModelCall.of(item, "LLM")
    call.fragment = True
    call.sequence = _SEQUENCE_BY_EVENT[item.name]
    if provider := as_text(item.attributes.get("gen_ai.system")):
        call.provider = provider.lower()
    call.attributes.pop("event.name", None)
    body = structured(call.take("gen_ai.event.content") if item.body is None else item.body)
    call.content["body"] = body
    fields = body if isinstance(body, dict) else {"content": body}
    parts = _read_event(item.name, fields, item.origin.resource, context)
    if item.name == _CHOICE_EVENT:
        # A choice marks the end of a call even where its content is not captured.
        call.outputs = parts or [StopReason("")]
    else:
        call.inputs = parts
    return call


def _decode_content(content: Any, context: ReadContext) -> Any:
    """Parse content that is the JSON text of a list of blocks. A user's own JSON is no such list, and stays text."""
    if content in context.genai.withheld_markers:
        return None
    parsed = structured(content)
    if parsed is content or not isinstance(parsed, list) or not all(isinstance(block, dict) for block in parsed):
        return content
    has_known_block = any(text_of(block) is not None or read_action(block) or "image" in block for block in parsed)
    return parsed if has_known_block else content


def _read_event(name: str, body: Json, resource: Resource, context: ReadContext) -> list[MessagePart]:
    is_choice = name == _CHOICE_EVENT
    content = _content_of_choice(body) if is_choice else body.get("content")
    if content is None and _holds_blocks_elsewhere(body):
        return [unread(body, unreadable.UNKNOWN_SHAPE)]
    is_whole_message = isinstance(content, dict) and ("parts" in content or (is_choice and "type" not in content))
    message = {**as_object(content)} if is_whole_message else {**body, "content": _decode_content(content, context)}
    role = _ROLES_BY_EVENT[name]
    if name == _SYSTEM_EVENT or not message.get("role"):
        message["role"] = role
    if is_choice:
        message |= {key: body[key] for key in ("finish_reason", "tool_calls") if key in body}
    if "tool_calls" in message:
        message["tool_calls"] = structured(message["tool_calls"])
    return read_message(message, role, resource)


def _holds_blocks_elsewhere(body: Json) -> bool:
    """Tell whether an event has a list of blocks, as JSON text, under a name that is not the conventions'."""
    return any(key != "tool_calls" and str(value).startswith('[{"') for key, value in body.items())


def _content_of_choice(body: Json) -> Any:
    content = first(body, "message", "content")
    parsed = structured(content)
    return parsed if "role" in as_object(parsed) else content


def take_message_events(step: Step) -> list[Event]:
    """Return the span events that hold one message each, and count them as the step's content."""
    message_events = [event for event in step.events if event.name in _ROLES_BY_EVENT]
    step.events = [event for event in step.events if event.name not in _ROLES_BY_EVENT]
    step.content_events += message_events
    return message_events


def read_messages_into(step: Exchange, context: ReadContext) -> None:
    """Fill in whichever of a span's inputs and outputs the current attributes did not give."""
    inputs: list[MessagePart] = []
    outputs: list[MessagePart] = []
    for event in take_message_events(step):
        if any(map(is_cut, event.attributes.values())):
            continue
        body = as_object(structured(event.attributes.get("gen_ai.event.content"))) or event.attributes
        parts = _read_event(event.name, body, step.item.origin.resource, context)
        if event.name == _CHOICE_EVENT:
            outputs += parts
        else:
            inputs += parts
    _lift_message_lists(step)
    if not step.inputs:
        indexed = _take_indexed(step, "gen_ai.prompt.", "user", context)
        step.inputs = inputs or indexed or context.messages.take(step, "gen_ai.prompt", "user")
        if indexed and step.item.dropped:
            step.inputs_truncated = True
    if not step.outputs:
        indexed = _take_indexed(step, "gen_ai.completion.", "assistant", context)
        step.outputs = outputs or indexed or context.messages.take(step, "gen_ai.completion", "assistant")


def _lift_message_lists(step: Exchange) -> None:
    """Move the attributes of span events that hold a whole prompt or completion to the step."""
    for event in [event for event in step.events if event.name in _MESSAGE_LIST_EVENTS]:
        if step.attributes.keys().isdisjoint(event.attributes):
            step.attributes |= event.attributes
            step.events.remove(event)


def _take_indexed(step: Exchange, prefix: str, role: str, context: ReadContext) -> list[MessagePart]:
    messages = [_decode_indexed(message, context) for message in take_list(step, prefix)]
    return read_messages(messages, role, step.item.origin.resource)


def _decode_indexed(message: Any, context: ReadContext) -> Any:
    if not isinstance(message, dict):
        return message
    if message.get("role") == "thinking":
        return {"type": "thinking", "content": message.get("content")}
    return {**message, "content": _decode_content(message.get("content"), context)}


def read_tool_messages_into(run: ToolRun) -> None:
    """Fill in a tool's arguments and output from the messages of its span, where some producers write them."""
    arguments = None
    output = None
    for event in take_message_events(run):
        if event.name == _CHOICE_EVENT:
            output = tool_output(event.attributes.get("message"))
        else:
            arguments = tool_input(event.attributes.get("content"))
    for key in ("gen_ai.input.messages", _OUTPUT_MESSAGES):
        for message in as_list(structured(run.attributes.get(key))):
            for block in as_list(as_object(message).get("parts")):
                part = read_action(as_object(block))
                if isinstance(part, ToolRequest):
                    arguments = part.arguments
                elif isinstance(part, ToolResult):
                    output = part.output
        run.mark_repeated(key)
    if run.arguments is None:
        run.arguments = arguments
    if run.output is None:
        run.output = output


PRODUCER = Producer(name="older GenAI conventions", priority=910, read=read, name_prefixes=("gen_ai.",))
