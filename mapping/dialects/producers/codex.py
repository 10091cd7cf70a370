"""Codex CLI's own telemetry: log events that hold the session, and spans that only trace the program's insides."""

import re
from collections import Counter

from mapping.dialects.messages.blocks import tool_input, tool_output
from mapping.dialects.producer import AttributePatterns, Fact, FactKey, Producer, ReadContext
from mapping.items import Gap, Item, Log, Resource
from mapping.json_values import as_count, as_object, as_text, structured
from mapping.model.message_parts import Prompt, Reply
from mapping.model.steps import AgentRun, ModelCall, OtherStep, Step, ToolRun, Usage

_PREFIX = "codex."
_CONVERSATION = "conversation.id"
_WITHHELD = "[REDACTED]"
_STREAM_EVENTS = ("sse_event", "websocket_event")
_SPAWN_TOOL = "spawn_agent"
_SCRIPT_TOOL = "exec"
# `success` only says that the tool ran. How the command ended is in the lines above its output.
_FAILED_COMMAND = re.compile(
    r"(?>Command: (?s:.*?)\n(?=Chunk ID: ))?"
    r"(?:(?:Chunk ID|Wall time):.*\n)*(?:(?:Process exited with code|Exit code:) -?[1-9]|Script failed\n)"
)


def _read(item: Item, context: ReadContext) -> Step | None:
    if type(item) is not Log:
        return _read_internal(item) if _is_from_codex(item.origin.resource) else None
    name = _event_name(item)
    if name is None:
        return None
    context.revisions.add(_revise)
    step: Step
    if name == "user_prompt":
        step = _read_prompt(item)
    elif name == "agent_response":
        step = _read_answer(item)
    elif name == "tool_result":
        step = _read_tool_run(item)
    elif name in _STREAM_EVENTS and "input_token_count" in item.attributes:
        step = _read_usage(item)
    else:
        step = _read_event(item, name)
    step.model = as_text(item.attributes.get("model"))
    return step


def _event_name(item: Item) -> str | None:
    """Return the name of one of Codex's events. The log record's own name is a place in Codex's source."""
    name = item.attributes.get("event.name") if type(item) is Log else None
    return name.removeprefix(_PREFIX) if isinstance(name, str) and name.startswith(_PREFIX) else None


def _is_from_codex(resource: Resource) -> bool:
    """Tell whether the resource is Codex. Its service is named for the front end, such as `codex_exec`."""
    is_rust = resource.attributes.get("telemetry.sdk.language") == "rust"
    return is_rust and (resource.service or "").lower().startswith("codex")


def _read_internal(item: Item) -> OtherStep:
    """Read a span as no more than an event. Some state token counts, which the log events state too."""
    other = OtherStep.of(item, "OTHER")
    other.from_agent = False
    return other


def _take_text(step: Step, key: str) -> str | None:
    """Take an attribute's text as content, or declare a gap if it was withheld."""
    if step.attributes.get(key) == _WITHHELD:
        step.gaps.append(Gap("no-content", {"attribute": key}))
        return None
    if step.attributes.get(f"{key}_truncated") in (True, "true"):
        step.declare("truncated", attribute=key)
    return as_text(step.take(key))


def _read_prompt(item: Item) -> AgentRun:
    run = AgentRun.of(item, "AGENT")
    run.delta = True
    if text := _take_text(run, "prompt"):
        run.inputs = [Prompt(text)]
    return run


def _read_answer(item: Item) -> ModelCall:
    call = ModelCall.of(item, "LLM")
    call.delta = True
    if text := _take_text(call, "response"):
        call.outputs = [Reply(text)]
    return call


def _read_usage(item: Item) -> ModelCall:
    call = ModelCall.of(item, "LLM")
    call.delta = True
    counts = (item.attributes.get(f"{name}_token_count") for name in ("input", "output", "cached", "reasoning"))
    call.usage = Usage.of(*counts)
    return call


def _read_tool_run(item: Item) -> ToolRun:
    run = ToolRun.of(item, "TOOL")
    attributes = item.attributes
    run.name = as_text(attributes.get("tool_name"))
    run.call_id = as_text(attributes.get("call_id"))
    run.arguments = tool_input(run.take("arguments"))
    output = _take_text(run, "output") or ""
    run.output = tool_output(output)
    older_exit_code = as_object(as_object(run.output).get("metadata")).get("exit_code")
    run.failed = attributes.get("success") in (False, "false") or bool(older_exit_code or _FAILED_COMMAND.match(output))
    # The event is logged when the run is over.
    run.start = max(0, run.end - (as_count(attributes.get("duration_ms")) or 0) * 10**6)
    if run.name == _SPAWN_TOOL:
        # The sub-agent's own event has the prompt.
        run.delegation = ""
    elif run.name == _SCRIPT_TOOL:
        # Its input is JavaScript, and must not be read as a shell command.
        run.file_change = {"calls": []}
    return run


def _read_event(item: Item, name: str) -> OtherStep:
    other = OtherStep.of(item, "OTHER")
    other.event_type = name
    other.from_agent = name in ("api_request", "tool_decision")
    return other


def _launched_conversation(item: Item) -> tuple[str, str] | None:
    """Return the ids of a sub-agent's conversation and of its parent's, if this item states both."""
    name = _event_name(item)
    if name is None:
        return None
    attributes = item.attributes
    own = as_text(attributes.get(_CONVERSATION))
    if name == "tool_result" and attributes.get("tool_name") == _SPAWN_TOOL:
        child = as_text(as_object(structured(attributes.get("output"))).get("agent_id"))
        return (child, own) if child and own else None
    parent = as_text(attributes.get("parent.conversation.id"))
    return (own, parent) if own and parent else None


def _revise(steps: list[Step]) -> list[Step]:
    by_conversation: dict[str | None, list[Step]] = {}
    for step in steps:
        if _event_name(step.item):
            by_conversation.setdefault(as_text(step.item.attributes.get(_CONVERSATION)), []).append(step)
    nicknames = _nicknames(steps)
    counted: set[Step] = set()
    for conversation, own_steps in by_conversation.items():
        name = nicknames.get(conversation) or _first_stated(own_steps, "agent_name")
        provider = _first_stated(own_steps, "provider_name")
        for step in own_steps:
            step.agent_name = name
            step.provider = provider.lower() if provider else None
            step.launch = conversation if conversation in nicknames else None
        _join_answers(own_steps)
        counted.update(_count_stream_events(own_steps))
    return [step for step in steps if step not in counted]


def _nicknames(steps: list[Step]) -> dict[str | None, str | None]:
    """Return the conversations of sub-agents, each with the nickname that its launch gave it, if any."""
    nicknames: dict[str | None, str | None] = {}
    for step in steps:
        if link := _launched_conversation(step.item):
            nickname = as_text(as_object(structured(step.item.attributes.get("output"))).get("nickname"))
            nicknames[link[0]] = nickname or nicknames.get(link[0])
    return nicknames


def _first_stated(steps: list[Step], key: str) -> str | None:
    return next(filter(None, (as_text(step.item.attributes.get(key)) for step in steps)), None)


def _join_answers(steps: list[Step]) -> None:
    """Give a final answer and the token counts just before it one response id, which makes them one model call."""
    unanswered: ModelCall | None = None
    for step in steps:
        if isinstance(step, ModelCall) and step.usage:
            unanswered = step
        elif not isinstance(step, OtherStep):
            if unanswered and isinstance(step, ModelCall):
                step.response_id = unanswered.response_id = unanswered.item.source.sha256
            unanswered = None


def _count_stream_events(steps: list[Step]) -> list[Step]:
    """Count on each model call the events of its stream, one of which comes for every few words. Return those."""
    counted: list[Step] = []
    stream: list[Step] = []
    for step in steps:
        if isinstance(step, OtherStep) and step.event_type in _STREAM_EVENTS and "error.message" not in step.attributes:
            stream.append(step)
        elif stream and isinstance(step, ModelCall) and step.usage:
            kinds = Counter(str(event.attributes.get("event.kind")) for event in stream)
            step.attributes["codex.stream_events"] = dict(sorted(kinds.items()))
            counted += stream
            stream = []
    return counted


PRODUCER = Producer(
    name="Codex",
    priority=110,
    read=_read,
    name_prefixes=(_PREFIX,),
    revise=_revise,
    launched_conversation=_launched_conversation,
    fact_keys=(FactKey(_CONVERSATION, Fact.CONVERSATION_ID), FactKey("user.account_id", Fact.USER_ID)),
    attributes=AttributePatterns(
        measures=(r"\w+_token_count|(prompt|response)_length",),
        labels=(r"(parent\.)?conversation\.id|call_id|event\.kind|app\.version|decision|(approval|sandbox)_policy",),
        tool_io=(r"codex\.execution",),
    ),
)
