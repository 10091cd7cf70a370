"""The agents of a session, and the tool call that launched each."""

from msgspec import Struct

from vac_shims.builder import span_id
from vac_shims.claude_code.replies import Reply
from vac_shims.json_text import Json, as_object, as_text

MAIN_AGENT = "claude-code"
DELEGATING_TOOLS = frozenset({"Agent", "Task"})


class Agent(Struct, eq=False):
    launch: str
    """Empty for the main agent."""
    span: bytes
    name: str = ""
    source: Json | None = None
    order: int = 0
    start: int = 0
    end: int = 0
    environment: Json = {}
    began_in: tuple[object, object] | None = None
    """The folder and branch, as its first line with either states them."""
    prompt: str | None = None
    """The first that it was given."""
    turn: int = 0
    """How many prompts it has had."""
    reply: Reply | None = None
    """Its latest in this turn."""
    told: list[Json] = []
    """Results that its next model call was given, where they are not all that the tool returned."""
    latest: dict[str, Json] = {}
    """For each kind of line that restates a setting, what it last said."""

    @classmethod
    def of(cls, launch: str) -> "Agent":
        return cls(launch, span_id("agent", launch), "" if launch else MAIN_AGENT)

    def note(self, line: Json, time: int) -> None:
        if time > self.end:
            self.end = time
        if time and (time < self.start or not self.start):
            self.start = time
        if self.began_in is None and "cwd" in line:
            self.began_in = line["cwd"], line.get("gitBranch")
            self.environment |= environment_of(line)


def environment_of(line: Json) -> Json:
    branch = as_text(line.get("gitBranch"))
    return {
        "process.working_directory": as_text(line.get("cwd")) or None,
        # Claude Code writes HEAD where there is no branch.
        "vcs.ref.head.name": None if branch in ("", "HEAD") else branch,
    }


class ToolCall(Struct, eq=False, gc=False):
    id: str
    name: str
    agent: Agent
    part: Json
    """The call as its reply holds it."""
    order: int
    start: int
    span: bytes | None = None
    """Set when its result comes."""
    failed: bool = False

    @property
    def arguments(self) -> Json:
        return as_object(self.part.get("arguments"))


class Launches:
    """Versions differ in how they tie a sub-agent to its tool call, and the oldest do so only by the prompt."""

    def __init__(self) -> None:
        self.calls: dict[str, ToolCall] = {}
        self.delegations: list[ToolCall] = []
        self._stated: dict[str, str] = {}
        self._groups: dict[str, str] = {}

    def add(self, call: ToolCall) -> None:
        self.calls[call.id] = call
        if call.name in DELEGATING_TOOLS:
            self.delegations.append(call)

    def state(self, launch: str, call_id: str) -> None:
        """An agent that is resumed keeps the call that first launched it."""
        if launch and call_id:
            self._stated.setdefault(launch, call_id)

    def state_group(self, folder: str, call_id: str) -> None:
        """A workflow's agents share a folder named for its run."""
        self._groups[folder] = call_id

    def state_folder(self, launch: str, folder: str) -> None:
        self.state(launch, self._groups.get(folder, ""))

    def match(self, agents: list[Agent]) -> dict[Agent, ToolCall]:
        found = {agent: call for agent in agents if (call := self.calls.get(self._stated.get(agent.launch, "")))}
        by_prompt: dict[str, list[ToolCall]] = {}
        for call in self._unclaimed(found):
            by_prompt.setdefault(as_text(call.arguments.get("prompt")).strip(), []).append(call)
        for agent in agents:
            if agent not in found and (calls := by_prompt.get((agent.prompt or "").strip())):
                # A call that was refused launched nothing, and is usually tried again with the same prompt.
                found[agent] = min(calls, key=lambda call: call.failed)
                calls.remove(found[agent])
        return found

    def missing(self, agents: list[Agent], found: dict[Agent, ToolCall]) -> list[Json]:
        """A gap for each sub-agent that ran, but whose lines are not here."""
        present = {agent.launch for agent in agents}
        claimed, stated = {call.id for call in found.values()}, set(self._stated.values())
        named = [
            {"name": f"agent-{launch}.jsonl", "call-id": call_id}
            for launch, call_id in self._stated.items()
            if launch not in present and call_id not in claimed
        ]
        unnamed = [
            {"call-id": call.id}
            for call in self._unclaimed(found)
            if call.span and not call.failed and call.id not in stated and not call.arguments.get("resume")
        ]
        return [{"kind": "missing-file", **details} for details in named + unnamed]

    def _unclaimed(self, found: dict[Agent, ToolCall]) -> list[ToolCall]:
        claimed = {call.id for call in found.values()}
        return [call for call in self.delegations if call.id not in claimed]
