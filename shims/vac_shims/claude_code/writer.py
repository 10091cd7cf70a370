"""Writes the spans and events of one session, each at the place of its line."""

from msgspec import Struct

from vac_shims.builder import Builder, span_id
from vac_shims.claude_code.agents import Agent, environment_of
from vac_shims.claude_code.replies import Reply
from vac_shims.json_text import Json, as_text
from vac_shims.records import Record


class Line(Struct, gc=False):
    """A record of a transcript, and where it belongs."""

    record: Record
    fields: Json
    agent: Agent
    time: int
    aside: bool
    """Whether the harness had this exchange for its own ends, such as a compaction."""


class Writer(Builder):
    def __init__(self) -> None:
        super().__init__()
        self.clock = 0
        """The place of the latest item in the file being read: its time, raised as the file's order requires."""
        self._names: dict[tuple[str, str], int] = {}

    def tick(self, time: int) -> int:
        self.clock = time if time > self.clock else self.clock + 1
        return self.clock

    def new_span_id(self, kind: str, name: str) -> bytes:
        """Some gateways give every message, or the first tool call of each, the same id."""
        self._names[kind, name] = count = self._names.get((kind, name), 0) + 1
        return span_id(kind, name, str(count))

    def place(self, line: Line) -> Json:
        order = self.tick(line.time)
        return {"vac.source": self.cite(line.record), "vac.order": None if order == line.time else order}

    def note(self, line: Line, name: str, data: Json, place: Json | None = None) -> None:
        self.event(name, line.agent.span, line.time, {"vac.data": data, **(place or self.place(line))})

    def said(self, line: Line, role: str, parts: list[Json]) -> None:
        """A prompt has a span of its own, so that it stands before the events that come between it and its answer."""
        attributes = {
            "gen_ai.input.messages": [{"role": role, "parts": parts}],
            "claude_code.permission_mode": line.fields.get("permissionMode"),
            "vac.delta": True,
            **moved(line),
            **self.place(line),
        }
        own = self.new_span_id("prompt", as_text(line.fields.get("uuid")))
        self.span("invoke_agent", None, own, line.agent.span, line.time, line.time, attributes)

    def model_call(self, reply: Reply) -> None:
        model = reply.attributes["gen_ai.response.model"]
        self.span("chat", model, reply.span, reply.agent, reply.start, reply.end, reply.span_attributes())

    def agent(self, agent: Agent, parent: bytes | None, attributes: Json) -> None:
        attributes = {
            "gen_ai.agent.name": agent.name or None,
            "gen_ai.provider.name": "anthropic",
            **agent.environment,
            **attributes,
            "vac.launch": agent.launch or None,
            "vac.source": agent.source,
            "vac.order": agent.order,
        }
        self.span("invoke_agent", agent.name, agent.span, parent, agent.start, agent.end, attributes)


def moved(line: Line) -> Json:
    """The working folder and branch, where they are no longer those in which the agent began."""
    fields, agent = line.fields, line.agent
    if (fields.get("cwd"), fields.get("gitBranch")) == agent.began_in:
        return {}
    return {key: value for key, value in environment_of(fields).items() if value != agent.environment.get(key)}
