"""`user` and `assistant` lines, and the attachments that stand for one."""

from vac_shims.claude_code.agents import Launches, ToolCall
from vac_shims.claude_code.events import Events
from vac_shims.claude_code.replies import Reply, part_of
from vac_shims.claude_code.speech import blocks_of, flagged_as, separate, text_in
from vac_shims.claude_code.tools import Results
from vac_shims.claude_code.writer import Line, Writer
from vac_shims.json_text import Json, as_object, as_text

# The "model" of a message that the harness made up, such as the report of an API error.
_SYNTHETIC = "<synthetic>"


class Messages:
    def __init__(self, writer: Writer, launches: Launches, events: Events, results: Results) -> None:
        self._writer, self._launches, self._events, self._results = writer, launches, events, results
        self._replies: list[Reply] = []
        self._by_id: dict[str, Reply] = {}
        self._unlisted: list[Reply] = []
        """Calls that are known from a `model_call` attachment, and usually have no `assistant` line."""
        self._requested_model: str | None = None

    def read_user(self, line: Line, message: Json) -> None:
        others = []
        blocks = blocks_of(message.get("content"))
        for block in blocks:
            if block.get("type") == "tool_result":
                self._results.read(line, block)
            else:
                others.append(block)
        if others:
            # What stands beside a tool's result is the harness's comment on it.
            beside = "harness-message" if len(others) < len(blocks) else None
            self.read_prompt(line, others, flagged_as(line.fields) or beside)

    def read_prompt(self, line: Line, blocks: list[Json], flag: str | None) -> None:
        agent, text = line.agent, text_in(blocks)
        self._events.prompt_arrived(text)
        if agent.launch and agent.prompt is None and not line.aside:
            spoken, agent.prompt = blocks, text
        elif agent.launch and flag == "coordinator":
            # The agent that launched this one has sent it a further prompt.
            spoken = blocks
        else:
            spoken, injected = separate(blocks)
            if flag or line.aside:
                kind = injected[0][0] if injected and flag == "harness-message" else flag or "harness-message"
                content = text if all("text" in block for block in blocks) else [part_of(block) for block in blocks]
                self._writer.note(line, kind, {"content": content})
                return
            for kind, piece in injected:
                self._writer.note(line, kind, {"content": piece})
        if spoken:
            agent.reply, agent.turn = None, agent.turn + 1
            self._writer.said(line, "user", [part_of(block) for block in spoken])

    def read_assistant(self, line: Line, message: Json) -> None:
        fields, agent = line.fields, line.agent
        blocks = blocks_of(message.get("content"))
        if message.get("model") == _SYNTHETIC or fields.get("isApiErrorMessage"):
            self._read_synthetic(line, blocks)
            return
        name, request = as_text(message.get("id")), fields.get("requestId")
        parts, reply = [part_of(block) for block in blocks], self._by_id.get(name)
        if reply:
            new = [part for part in parts if not reply.holds(part)]
            if not new and self._is_copy(line, reply, parts):
                reply.note_totals(message)
                return
            reply, parts = (reply, new) if new and _continues(line, reply) else (None, parts)
        source = self._writer.cite(line.record)
        if reply is None:
            model = as_text(message.get("model") or fields.get("model"))
            reply = self._begin(line, source, name or as_text(fields.get("uuid")), model, request)
            reply.attributes["gen_ai.response.id"] = name if name and name not in self._by_id else None
            self._replies.append(reply)
            if name:
                self._by_id[name] = reply
            if not line.aside:
                reply.inputs, agent.told, agent.reply = agent.told, [], reply
        reply.end = max(reply.end, line.time)
        reply.note_totals(message)
        self._add_parts(line, source, reply, parts)

    def _is_copy(self, line: Line, reply: Reply, parts: list[Json]) -> bool:
        """Whether a line that only repeats a reply is that reply again, and not a model saying the same thing twice."""
        agent, request = line.agent, line.fields.get("requestId")
        if line.aside or (agent.launch and agent.prompt is None):
            # A fork begins with a copy of what its parent had said.
            return True
        if request is not None:
            elsewhere = reply.agent != agent.span or 0 < line.time <= reply.end
            return request == reply.request and (elsewhere or _continues(line, reply))
        call = self._launches.calls.get(as_text(reply.parts[-1].get("id"))) if parts else None
        return _continues(line, reply) and not (call and call.span)

    def _begin(self, line: Line, source: Json, name: str, model: str | None, request: object) -> Reply:
        attributes = {
            "gen_ai.response.model": model or None,
            "claude_code.request_id": request,
            "vac.aside": line.aside or None,
        }
        span, order = self._writer.new_span_id("reply", name), self._writer.tick(line.time)
        return Reply(span, line.agent.span, source, order, line.time, line.time, attributes, request, line.agent.turn)

    def _add_parts(self, line: Line, source: Json, reply: Reply, parts: list[Json]) -> None:
        for part in parts:
            part["vac.source"], part["vac.time"] = source, line.time
            reply.parts.append(part)
            if part.get("type") == "tool_call" and (call_id := as_text(part.get("id"))):
                name, order = as_text(part.get("name")), self._writer.tick(line.time)
                self._launches.add(ToolCall(call_id, name, line.agent, part, order, line.time))

    def _read_synthetic(self, line: Line, blocks: list[Json]) -> None:
        fields = line.fields
        calls = [part_of(block) for block in blocks if block.get("type") == "tool_use"]
        data = {"content": text_in(blocks), "error": fields.get("error"), "calls": calls}
        name = "api-error" if fields.get("isApiErrorMessage") else "synthetic-message"
        self._writer.note(line, name, {key: value for key, value in data.items() if value})

    def read_model_call(self, line: Line, call: Json) -> None:
        """A call that the harness made for itself. One line says what was sent, and a later one what came."""
        if sent := as_object(call.get("sent")):
            self._requested_model = as_text(sent.get("model"))
        if came := as_object(call.get("came")):
            model = as_text(came.get("model")) or self._requested_model
            name, request = as_text(line.fields.get("uuid")), as_text(came.get("requestId")) or None
            reply = self._begin(line, self._writer.cite(line.record), name, model, request)
            reply.attributes |= {"claude_code.purpose": call.get("source"), "vac.aside": True}
            reply.note_totals(came)
            self._unlisted.append(reply)

    def finish(self) -> None:
        listed = {as_text(reply.request) for reply in self._replies} if self._unlisted else set()
        for reply in self._replies + [reply for reply in self._unlisted if reply.request not in listed]:
            self._writer.model_call(reply)
            reply.parts.clear()


def _continues(line: Line, reply: Reply) -> bool:
    """Some gateways give every message the same id, and one request id or none."""
    agent, request = line.agent, line.fields.get("requestId")
    if request is None:
        return reply is agent.reply
    return reply.request == request and reply.agent == agent.span and reply.turn == agent.turn
