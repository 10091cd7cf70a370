"""OpenTelemetry's current GenAI conventions, on spans, span events and log records.

Other producers' readers build on the public functions here.
"""

import re
from functools import cache

from mapping.dialects import by_shape
from mapping.dialects.messages.blocks import tool_input, tool_output
from mapping.dialects.messages.wrappers import unwrap_output
from mapping.dialects.producer import AttributePatterns, Fact, FactKey, KeyRank, Producer, ReadContext
from mapping.dialects.producers import genai_legacy
from mapping.items import Item, Log, Span
from mapping.json_values import Json, as_text, first_text
from mapping.model.steps import AgentRun, Exchange, ModelCall, OtherStep, Step, ToolRun, Usage

_DETAILS_EVENT = "gen_ai.client.inference.operation.details"
MESSAGE_KEYS = ("gen_ai.system_instructions", "gen_ai.input.messages", "gen_ai.output.messages")
_MODEL_OPERATIONS = frozenset({"chat", "text_completion", "generate_content", "completion"})
# An operation of a producer's own, with such a word in its name, may name a model without being one call of it.
_NO_MODEL_CALL = re.compile(
    "agent|workflow|conversation|session|chain|task|step|loop|cycle|tool|embed|rank|retriev|guard|eval|memory", re.I
)
_FETCH_OPERATION = "fetch_response"
_KNOWN_EVENTS = ("create_agent", "handoff")
_REFERENCE_KEYS = tuple(
    key + suffix for key in (*MESSAGE_KEYS, "gen_ai.prompt", "gen_ai.completion") for suffix in ("_ref", ".ref")
)
_USAGE_PREFIX = "gen_ai.usage."
_USAGE_NAMES = {
    "input": ("input_tokens", "prompt_tokens"),
    "output": ("output_tokens", "completion_tokens"),
    "total": ("total_tokens",),
    "cached": (
        *("cache_read.input_tokens", "cache_read_input_tokens", "cache_read_tokens"),
        *("cached_input_tokens", "cached_tokens", "input_tokens.cached", "prompt_tokens.cached"),
    ),
    "cache_written": (
        "cache_creation.input_tokens",
        "cache_creation_input_tokens",
        "cache_write.input_tokens",
        "cache_write_input_tokens",
        "cache_creation_tokens",
        "cache_write_tokens",
    ),
    "reasoning": (
        *("reasoning.output_tokens", "reasoning_output_tokens", "reasoning_tokens", "output_tokens.reasoning"),
        *("thoughts_tokens", "thoughts_token_count", "thinking_tokens"),
    ),
}
# Some producers put the counts that the conventions lack in a group of their own.
_USAGE_GROUPS = ("", "details.")
_WHOLE_COUNTS = ("input", "output", "total")
_KINDS_BY_OPERATION = {
    "retrieval": "RETRIEVER",
    "embeddings": "EMBEDDING",
    "embedding": "EMBEDDING",
    "rerank": "RERANKER",
    "guardrail": "GUARDRAIL",
}


def read(item: Item, context: ReadContext) -> Step | None:
    """Read an item that names a GenAI operation, or whose attributes imply one."""
    operation = _operation_of(item, context)
    if operation is None:
        return None
    step: Step
    if operation in _MODEL_OPERATIONS:
        step = read_model_call(item, context)
    elif operation == "execute_tool":
        step = read_tool_run(item, context)
    elif operation in ("invoke_agent", "invoke_workflow"):
        step = _read_agent_run(item, context, workflow=operation == "invoke_workflow")
    elif _is_model_call_by_another_name(item, operation):
        step = read_model_call(item, context)
        if operation == _FETCH_OPERATION:
            context.revisions.add(_join_fetched_responses)
    else:
        step = _read_other(item, context, operation)
    # An agent that is only being created takes no part in the conversation.
    if operation != "create_agent":
        stated_name = as_text(item.attributes.get("gen_ai.agent.name"))
        if stated_name in context.genai.default_agent_names and not isinstance(step, AgentRun):
            stated_name = None
        step.agent_name = stated_name or first_text(item.attributes, context.genai.agent_name_keys)
    return step


def _read_and_complete(item: Item, context: ReadContext) -> Step | None:
    """Read an item of a producer that has no reader of its own, and may keep its content under any name."""
    step = read(item, context)
    if type(step) is ModelCall:
        lacks_a_side = not (step.inputs and step.outputs)
        if lacks_a_side and not step.gaps:
            by_shape.complete_model_call(step)
    elif isinstance(step, ToolRun):
        if step.arguments is None or step.output is None:
            by_shape.complete_tool_run(step)
            unwrap_output(step, context.output_unwrappers)
    elif isinstance(step, OtherStep) and step.kind == "OTHER" and step.event_type not in _KNOWN_EVENTS:
        context.unknown_steps.add(step)
    return step


def _is_model_call_by_another_name(item: Item, operation: str) -> bool:
    """Tell whether a span with an operation that we do not know names a model, and has messages or output tokens."""
    attributes = item.attributes
    names_a_model = "gen_ai.request.model" in attributes or "gen_ai.response.model" in attributes
    if operation == _FETCH_OPERATION:
        # A fetch of a response that is not ready is no call, and one that is ready need not name the model again.
        return "gen_ai.output.messages" in attributes or usage_of(attributes) is not None
    if not names_a_model or _NO_MODEL_CALL.search(operation):
        return False
    has_messages = "gen_ai.input.messages" in attributes or "gen_ai.output.messages" in attributes
    usage = usage_of(attributes)
    return has_messages or bool(usage and usage.output)


def _join_fetched_responses(steps: list[Step]) -> list[Step]:
    """Give a call that ran in the background the response that was fetched later, however often it was fetched."""
    calls_by_response_id: dict[str, ModelCall] = {}
    revised = []
    for step in steps:
        revised.append(step)
        if not (isinstance(step, ModelCall) and step.response_id):
            continue
        is_fetch = step.item.attributes.get("gen_ai.operation.name") == _FETCH_OPERATION
        if is_fetch and step.response_id in calls_by_response_id:
            revised[-1] = calls_by_response_id[step.response_id].complete_from(step)
        else:
            calls_by_response_id[step.response_id] = step
    return revised


def _operation_of(item: Item, context: ReadContext) -> str | None:
    operation = as_text(item.attributes.get("gen_ai.operation.name"))
    if type(item) is not Log:
        return operation or genai_legacy.infer_operation(item, context)
    # Other log records, such as exceptions and evaluations, only mention the operation that they are about.
    holds_messages = item.name == _DETAILS_EVENT or any(key in item.attributes for key in MESSAGE_KEYS)
    return (operation or "chat") if holds_messages else None


def provider_of(attributes: Json, context: ReadContext) -> str | None:
    """Return the model's provider in lower case, unless a framework put its own name there."""
    provider = as_text(attributes.get("gen_ai.provider.name") or attributes.get("gen_ai.system"))
    if provider is None or provider.lower() in context.genai.framework_names:
        return None
    return provider.lower()


def usage_of(attributes: Json, prefix: str = _USAGE_PREFIX) -> Usage | None:
    """Return the token counts, under their current names or any other that is in use."""
    fields_by_key = _usage_fields_by_key(prefix)
    counts: Json = {}
    for key in filter(fields_by_key.get, attributes):
        field = fields_by_key[key]
        # A producer that writes a count under two names may leave one of them at zero.
        counts[field] = counts.get(field) or attributes[key]
    if not counts:
        return None
    return Usage.of(counts.pop("input", None), counts.pop("output", None), **counts)


@cache
def _usage_fields_by_key(prefix: str) -> dict[str, str]:
    fields_by_key: dict[str, str] = {}
    for field, names in _USAGE_NAMES.items():
        groups = ("",) if field in _WHOLE_COUNTS else _USAGE_GROUPS
        fields_by_key |= {prefix + group + name: field for group in groups for name in names}
    # Traceloop keeps the total under its own older name.
    return fields_by_key | {"llm.usage.total_tokens": "total"}


def _lift_detail_events(step: Step) -> None:
    """Move the attributes of span events that hold messages to the step, as if the span had them."""
    other_events = []
    for event in step.events:
        message_keys = [key for key in event.attributes if key in MESSAGE_KEYS]
        if event.name == _DETAILS_EVENT and message_keys and step.attributes.keys().isdisjoint(message_keys):
            step.attributes = event.attributes | step.attributes
        else:
            other_events.append(event)
    step.events = other_events


def _read_exchange(step: Exchange, context: ReadContext) -> None:
    if step.events:
        _lift_detail_events(step)
    elif type(step.item) is Log and step.item.body is not None:
        body = step.item.body
        step.attributes = (body if isinstance(body, dict) else {"body": body}) | step.attributes
    attributes = step.attributes
    step.model = as_text(attributes.get("gen_ai.response.model") or attributes.get("gen_ai.request.model"))
    step.provider = provider_of(attributes, context)
    step.usage = usage_of(attributes)
    step.instructions = context.messages.take(step, "gen_ai.system_instructions", "system")
    step.inputs = context.messages.take(step, "gen_ai.input.messages", "user")
    step.outputs = context.messages.take(step, "gen_ai.output.messages", "assistant")
    if step.events or not (step.inputs or step.outputs):
        genai_legacy.read_messages_into(step, context)
    if not (step.inputs and step.outputs):
        for key in _REFERENCE_KEYS:
            if reference := as_text(attributes.get(key)):
                details = {"reason": "the content is stored elsewhere", "attribute": key, "reference": reference}
                step.declare("unread", **details)
    for correct in context.genai.corrections:
        correct(step)


def read_model_call(item: Item, context: ReadContext) -> ModelCall:
    """Read an item as a model call, whatever operation it names."""
    call = ModelCall.of(item, "LLM")
    _read_exchange(call, context)
    call.requested_model = as_text(item.attributes.get("gen_ai.request.model"))
    call.response_id = as_text(item.attributes.get("gen_ai.response.id"))
    return call


def _read_agent_run(item: Item, context: ReadContext, *, workflow: bool) -> AgentRun:
    run = AgentRun.of(item, "CHAIN" if workflow else "AGENT")
    run.workflow = workflow
    _read_exchange(run, context)
    run.mark_repeated(*MESSAGE_KEYS, *context.genai.repeated_keys, *context.genai.repeated_agent_keys)
    return run


def read_tool_run(item: Item, context: ReadContext) -> ToolRun | OtherStep:
    """Read an item as a tool run, unless its name says that it ran no tool."""
    attributes = item.attributes
    name = as_text(attributes.get("gen_ai.tool.name")) or item.name.removeprefix("execute_tool").strip()
    if name.startswith(context.genai.pseudo_tool_prefixes):
        return OtherStep.of(item, "OTHER")
    run = ToolRun.of(item, "TOOL")
    run.name = name or None
    run.call_id = as_text(attributes.get("gen_ai.tool.call.id"))
    run.arguments = tool_input(run.take("gen_ai.tool.call.arguments", *context.genai.tool_argument_keys))
    run.output = tool_output(run.take("gen_ai.tool.call.result", *context.genai.tool_result_keys))
    run.failed = "error.type" in attributes or attributes.get("gen_ai.tool.status") == "error"
    unwrap_output(run, context.output_unwrappers)
    if run.events or (run.arguments is None and run.output is None):
        _lift_detail_events(run)
        genai_legacy.read_tool_messages_into(run)
    return run


def _read_other(item: Item, context: ReadContext, operation: str) -> OtherStep:
    other = OtherStep.of(item, _KINDS_BY_OPERATION.get(operation, "OTHER"))
    other.event_type = operation
    if isinstance(item, Span):
        _lift_detail_events(other)
        genai_legacy.take_message_events(other)
    other.mark_repeated(*MESSAGE_KEYS, *context.genai.repeated_keys)
    return other


PRODUCER = Producer(
    name="GenAI conventions",
    priority=900,
    read=_read_and_complete,
    name_prefixes=("gen_ai.",),
    revise=_join_fetched_responses,
    fact_keys=(
        # This ranks below `session.id`, since some producers put a sub-agent's own id here.
        FactKey("gen_ai.conversation.id", Fact.CONVERSATION_ID, KeyRank.GENAI_CONVENTION),
        FactKey("gen_ai.user.id", Fact.USER_ID, KeyRank.GENAI_CONVENTION),
    ),
    attributes=AttributePatterns(
        measures=(r"gen_ai\.usage\.[\w.]+", r"gen_ai\.request\.\w+", r"gen_ai\.\w+\.time_to_first_\w+"),
        labels=(
            r"gen_ai\.(operation|provider|agent|workflow|tool)\.name",
            r"gen_ai\.(agent|conversation|response|tool\.call)\.id",
            r"gen_ai\.(request|response)\.model",
            r"gen_ai\.(system|response\.finish_reasons|tool\.(type|status)|output\.type)",
        ),
        tool_definitions=(r"gen_ai\.tool\.(definitions|description|json_schema)", r"gen_ai\.agent\.tools"),
        tool_io=(r"gen_ai\.tool\.call\.(arguments|result)",),
    ),
)
