"""Gemini CLI's own telemetry. Its log events hold the session, and its spans add the ids of calls and their nesting."""

import re
from itertools import groupby
from typing import Any

from msgspec.structs import replace

from mapping.dialects.messages.blocks import tool_input, tool_output
from mapping.dialects.producer import AttributePatterns, Producer, ReadContext
from mapping.dialects.producers import genai
from mapping.items import Gap, Item, Log, Span
from mapping.json_values import Json, as_list, as_object, as_text, bounded, structured
from mapping.model.message_parts import MessagePart, Note, Prompt, Reasoning, Reply, ToolRequest, ToolResult
from mapping.model.steps import AgentRun, ModelCall, OtherStep, Step, ToolRun, Usage

_NAME = "gemini-cli"
_PREFIX = "gemini_cli."
_REQUEST = _PREFIX + "api_request"
_RESPONSE = _PREFIX + "api_response"
_DETAILS = "gen_ai.client.inference.operation.details"
_INPUT = "gen_ai.input.messages"
_OUTPUT = "gen_ai.output.messages"
_INSTRUCTIONS = "gen_ai.system_instructions"
# Any other role is housekeeping, such as routing or a compression, which the user does not see.
_CONVERSATION_ROLES = (None, "main", "subagent")
_HARNESS_OPENINGS = ("<session_context>", "<hook_context>", "<state_snapshot>", "System: ", "[System: ")
_FAILED_COMMAND = re.compile(
    r"^Exit Code: -?[1-9]\d*(?:\n(?:Signal|Background PIDs|Process Group PGID): .*)*\s*(?:</\w+>)?\Z", re.MULTILINE
)


def _read(item: Item, context: ReadContext) -> Step:
    context.revisions.add(_revise)
    if isinstance(item, Span):
        return _read_span(item, context)
    if item.name == _PREFIX + "user_prompt":
        return _read_prompt(item)
    if item.name == _PREFIX + "tool_call":
        return _read_logged_run(item)
    if item.name in (_REQUEST, _RESPONSE, _DETAILS):
        return _read_report(item, context)
    other = OtherStep.of(item, "OTHER")
    other.event_type = item.name.removeprefix(_PREFIX) or "log"
    other.from_agent = other.event_type == "api_error"
    if isinstance(item, Log) and item.body is not None:
        other.data = {"body": item.body}
    return other


def _read_span(item: Span, context: ReadContext) -> Step:
    operation = item.attributes.get("gen_ai.operation.name")
    step: Step
    if operation == "tool_call":
        step = _read_traced_run(item)
    elif operation == "agent_call":
        step = AgentRun.of(item, "AGENT")
    elif operation == "llm_call":
        step = _read_report(item, context)
    else:
        step = OtherStep.of(item, "OTHER")
    step.mark_repeated(_INPUT, _OUTPUT)
    return step


def _read_prompt(item: Item) -> AgentRun:
    run = AgentRun.of(item, "AGENT")
    run.delta = True
    if text := as_text(run.take("prompt")):
        run.inputs = [Prompt(text)]
    else:
        run.gaps.append(Gap("no-content", {"attribute": "prompt"}))
    return run


def _read_report(item: Item, context: ReadContext) -> ModelCall:
    """Read one of the five reports of a model call: its request, its response, the details of each, or its span."""
    call = ModelCall.of(item, "LLM")
    attributes = item.attributes
    call.delta = True
    call.model = as_text(attributes.get("model") or attributes.get("gen_ai.request.model"))
    call.provider = genai.provider_of(attributes, context)
    call.side_call = attributes.get("role") not in _CONVERSATION_ROLES
    call.instructions = context.messages.take(call, _INSTRUCTIONS, "system")
    if item.name == _RESPONSE:
        chunks = _objects_in(attributes.get("response_text"))
        candidates = [as_object(candidate) for chunk in chunks for candidate in as_list(chunk.get("candidates"))[:1]]
        call.outputs = _outputs([as_object(candidate.get("content")) for candidate in candidates])
        call.usage = _usage_of(attributes)
    call.mark_repeated("request_text", "response_text", _INPUT, _OUTPUT)
    return call


def _usage_of(attributes: Json) -> Usage | None:
    counts = (attributes.get(f"{name}_token_count") for name in ("input", "output", "cached_content", "thoughts"))
    return Usage.of(*counts, total=attributes.get("total_token_count"))


def _objects_in(text: Any) -> list[Json]:
    value = structured(text)
    return [member for member in as_list(value) or [value] if isinstance(member, dict)]


def _blocks_of(contents: list[Json]) -> list[Json]:
    return [as_object(block) for content in contents for block in as_list(content.get("parts"))]


def _bare_id(call_id: Any, name: Any) -> str | None:
    """Return a call's id without its tool's name in front, which it loses when the history is sent again."""
    return call_id.removeprefix(f"{name}__") if isinstance(call_id, str) else None


def _outputs(contents: list[Json]) -> list[MessagePart]:
    """Read a reply, joining the text that its stream split into chunks."""
    parts: list[MessagePart] = []
    kinds = groupby(_blocks_of(contents), key=lambda block: ("text" in block, bool(block.get("thought"))))
    for (is_text, is_thought), blocks in kinds:
        if not is_text:
            parts += map(_request_or_note, blocks)
        elif text := "".join(as_text(block["text"]) or "" for block in blocks):
            parts.append(Reasoning(text) if is_thought else Reply(text))
    return parts


def _request_or_note(block: Json) -> MessagePart:
    call = as_object(block.get("functionCall"))
    if not call:
        return Note("model", bounded(block))
    name = as_text(call.get("name")) or "unknown"
    return ToolRequest(_bare_id(call.get("id"), name), name, tool_input(call.get("args")))


def _result(response: Json) -> ToolResult:
    name = as_text(response.get("name"))
    output = response.get("response")
    fields = as_object(output)
    if fields.keys() in ({"output"}, {"error"}):
        (output,) = fields.values()
    exit_code_failed = isinstance(output, str) and _FAILED_COMMAND.search(output[-500:]) is not None
    failed = exit_code_failed or bool(fields.get("error"))
    return ToolResult(_bare_id(response.get("id"), name), name, tool_output(output), failed)


def _new_inputs(history: Any, *, may_hold_prompt: bool, logged_prompt: str | None) -> list[MessagePart]:
    """Read what a request adds after the model's last message: results, and text that is a prompt or the harness's."""
    contents = _objects_in(history)
    replies = [index for index, content in enumerate(contents) if content.get("role") == "model"]
    parts: list[MessagePart] = []
    for block in _blocks_of(contents[replies[-1] + 1 :] if replies else contents):
        text = as_text(block.get("text"))
        if "functionResponse" in block:
            parts.append(_result(as_object(block["functionResponse"])))
        elif text and may_hold_prompt and not text.lstrip().startswith(_HARNESS_OPENINGS):
            parts.append(Prompt(text))
        elif text is None or text != logged_prompt:
            parts.append(Note("harness", text or bounded(block)))
    return parts


def _read_traced_run(item: Span) -> ToolRun:
    run = ToolRun.of(item, "TOOL")
    attributes = item.attributes
    run.name = as_text(attributes.get("gen_ai.tool.name"))
    run.call_id = _bare_id(attributes.get("gen_ai.tool.call_id"), run.name)
    run.arguments = tool_input(as_object(structured(attributes.get(_INPUT))).get("args"))
    outcome = as_object(structured(attributes.get(_OUTPUT)))
    run.failed = outcome.get("status") in ("error", "cancelled")
    blocks = as_list(as_object(outcome.get("response")).get("responseParts"))
    if len(blocks) == 1 and (response := as_object(as_object(blocks[0]).get("functionResponse"))):
        result = _result(response)
        run.output = result.output
        run.failed |= result.failed
    return run


def _read_logged_run(item: Item) -> ToolRun:
    run = ToolRun.of(item, "TOOL")
    attributes = item.attributes
    run.name = as_text(attributes.get("function_name"))
    run.arguments = tool_input(run.take("function_args"))
    run.failed = attributes.get("success") in (False, "false")
    run.failure = as_text(attributes.get("error"))
    return run


def _revise(steps: list[Step]) -> list[Step]:
    own_steps = [step for step in steps if step.item.origin.scope.get("name") == _NAME]
    _assign_agents(own_steps)
    has_logged_calls = any(step.item.name in (_REQUEST, _RESPONSE) for step in own_steps)
    traced_calls = [step for step in own_steps if isinstance(step, ModelCall) and isinstance(step.item, Span)]
    events: dict[Step, Step] = {}
    if has_logged_calls:
        _join_reports(own_steps)
        _read_requests(own_steps)
        histories = {
            step.item.span_id: step.item.attributes.get("request_text")
            for step in own_steps
            if step.item.name == _REQUEST
        }
        events = {call: _as_event(call, histories.get(call.item.span_id)) for call in traced_calls}
    else:
        for call in traced_calls:
            attributes = call.item.attributes
            call.inputs = _new_inputs(attributes.get(_INPUT), may_hold_prompt=True, logged_prompt=None)
            call.outputs = _outputs(_objects_in(attributes.get(_OUTPUT)))
            call.usage = genai.usage_of(attributes)
    _identify_logged_runs(own_steps)
    return [events.get(step, step) for step in steps]


def _as_event(traced_call: ModelCall, logged_history: Any) -> OtherStep:
    """Turn a model call's span into an event. What was cut from it is no gap, since the log events have it whole."""
    event = traced_call.recast(OtherStep, "LLM")
    if event.repeated.get(_INPUT) == logged_history:
        event.repeated.pop(_INPUT, None)
    event.gaps = [gap for gap in event.gaps if gap.kind != "truncated"]
    return event


def _assign_agents(steps: list[Step]) -> None:
    """Give each step its agent. Every span names the main one, and only an `agent.start` event names a sub-agent."""
    names: dict[str | None, str | None] = {}
    launches_by_span: dict[str, str | None] = {}
    agent_spans = {step.item.span_id for step in steps if isinstance(step, AgentRun) and isinstance(step.item, Span)}
    for step in steps:
        item = step.item
        if item.name == _PREFIX + "agent.start" and (launch := as_text(item.attributes.get("agent_id"))):
            names[launch] = as_text(item.attributes.get("agent_name"))
            if item.span_id in agent_spans:
                launches_by_span[item.span_id] = launch
    # The longer of two spans that start together is the parent.
    spans = sorted((step.item for step in steps if isinstance(step.item, Span)), key=lambda s: (s.start, -s.end))
    for span in spans:
        own = span.span_id if span.span_id in agent_spans else None
        launches_by_span.setdefault(span.span_id, own or launches_by_span.get(span.parent_id))
    for step in steps:
        attributes = step.item.attributes
        # A sub-agent's prompt ids are its own id and the number of its turn.
        stated = as_text(attributes.get("agent_id")) or str(attributes.get("prompt_id")).rpartition("#")[0]
        step.launch = stated if stated in names else launches_by_span.get(step.item.span_id)
        step.agent_name = names.get(step.launch) if step.launch else _NAME


def _join_reports(steps: list[Step]) -> None:
    """Give the log events of each model call one response id, which makes them one call."""
    unanswered: dict[tuple[str | None, ...], list[ModelCall]] = {}
    latest_by_model: dict[str | None, ModelCall] = {}
    for step in steps:
        item = step.item
        if not isinstance(item, Log):
            continue
        attributes = item.attributes
        key = tuple(as_text(attributes.get(name)) for name in ("prompt_id", "model", "role"))
        if item.name == _PREFIX + "api_error" and unanswered.get(key):
            unanswered[key].pop()
        if not isinstance(step, ModelCall):
            continue
        earlier = None
        if item.name == _DETAILS:
            earlier = latest_by_model.get(step.model)
        elif item.name == _REQUEST:
            unanswered.setdefault(key, []).append(step)
        elif unanswered.get(key):
            earlier = unanswered[key].pop()
        step.response_id = earlier.response_id if earlier else item.digest
        if earlier:
            step.launch = earlier.launch
            step.agent_name = earlier.agent_name
        latest_by_model[step.model] = step


def _read_requests(steps: list[Step]) -> None:
    """Give each request its new inputs. The user's prompts have events of their own, and a sub-agent's task has not."""
    logged_prompt = None
    latest_by_launch: dict[str | None, Any] = {}
    replies_by_launch: dict[str | None, ModelCall] = {}
    for step in steps:
        attributes = step.item.attributes
        if isinstance(step, AgentRun) and step.inputs:
            logged_prompt = as_text(attributes.get("prompt"))
        elif isinstance(step, ModelCall) and step.item.name == _REQUEST and not step.side_call:
            history = attributes.get("request_text")
            is_retry = latest_by_launch.get(step.launch) == history
            is_task = step.launch is not None and step.launch not in latest_by_launch
            if not is_retry:
                step.inputs = _new_inputs(history, may_hold_prompt=is_task, logged_prompt=logged_prompt)
            latest_by_launch[step.launch] = history
            if reply := replies_by_launch.pop(step.launch, None):
                _take_ids_from_results(reply, step.inputs)
        elif isinstance(step, ModelCall) and step.item.name == _RESPONSE and not step.side_call:
            replies_by_launch[step.launch] = step


def _take_ids_from_results(reply: ModelCall, inputs: list[MessagePart]) -> None:
    """Give a reply's calls the ids that Gemini CLI made up for them after it had logged the reply."""
    ids_by_name: dict[str | None, list[str | None]] = {}
    for part in reversed(inputs):
        if isinstance(part, ToolResult):
            ids_by_name.setdefault(part.name, []).append(part.id)
    for index, part in enumerate(reply.outputs):
        if isinstance(part, ToolRequest) and part.id is None and ids_by_name.get(part.name):
            reply.outputs[index] = replace(part, id=ids_by_name[part.name].pop())


def _identify_logged_runs(steps: list[Step]) -> None:
    """Give each logged run the id of its call, which only the model's request and the run's span state."""
    requests: dict[tuple[str | None, str | None], list[ToolRequest]] = {}
    unlogged_spans: dict[tuple[str, str | None], list[ToolRun]] = {}
    for step in steps:
        if isinstance(step, ModelCall):
            for part in step.outputs:
                if isinstance(part, ToolRequest) and part.id:
                    requests.setdefault((step.launch, part.name), []).append(part)
        elif isinstance(step, ToolRun) and isinstance(step.item, Span):
            unlogged_spans.setdefault((step.item.parent_id, step.name), []).append(step)
        elif isinstance(step, ToolRun):
            # The event is written in the span that scheduled the run.
            spans = unlogged_spans.get((step.item.span_id, step.name), [])
            waiting = requests.get((step.launch, step.name), [])
            request = next((request for request in waiting if request.arguments == step.arguments), None)
            if request:
                waiting.remove(request)
                step.call_id = request.id
            same_run = (s for s in spans if s.call_id == step.call_id or s.arguments == step.arguments)
            span = next(same_run, spans[0] if spans and request is None else None)
            if span:
                spans.remove(span)
                step.call_id = span.call_id


PRODUCER = Producer(
    name="Gemini CLI",
    priority=120,
    read=_read,
    scopes=(_NAME,),
    revise=_revise,
    attributes=AttributePatterns(
        measures=(r"\w+_token_count|(prompt|content)_length",),
        labels=(r"prompt_id|function_name|agent_name|finish_reasons|gen_ai\.tool\.call_id|gemini_cli\.status",),
        tool_io=(r"function_args|gemini_cli\.result_display",),
    ),
)
