"""Pairs the three reports of a tool call: the model's request, the tool's own span, and the result sent back."""

from typing import Any

from msgspec import Struct

from mapping.dialects.atoms import Call, Result
from mapping.dialects.messages import plain_text
from mapping.dialects.parts import tool_output
from mapping.dialects.steps import ToolRun
from mapping.json_values import dump
from mapping.session.file_changes import changes_of
from mapping.session.ids import hint_of
from mapping.session.journal import Journal
from mapping.session.model import UNKNOWN, Agent, Entry
from mapping.session.tree import Node


class ToolCall(Struct, eq=False):
    id: str
    """As the record gives it, where it is unique."""
    source_id: str | None
    entry: Entry | None
    """None where only the result is known."""
    requested: bool = False
    """Whether a message holds it."""
    run: ToolRun | None = None
    delegated: bool = False
    """An agent's run carries it out, and no tool's."""
    told: Result | None = None
    result: Entry | None = None

    def is_of(self, name: str | None) -> bool:
        return self.entry is not None and self.entry.name == name

    def has(self, name: str | None, arguments: Any) -> bool:
        return self.entry is not None and self.entry.name == name and self.entry.content == arguments


class Ledger:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._calls: list[ToolCall] = []
        self._by_id: dict[str, list[ToolCall]] = {}
        self._ids: dict[str, int] = {}
        self._waiting: dict[Node | str | None, dict[ToolCall, None]] = {}
        self._of_run: dict[Node, ToolCall] = {}
        self._uncalled: dict[str, ToolCall] = {}

    def with_id(self, call_id: str | None) -> list[ToolCall]:
        return self._by_id.get(call_id, []) if call_id else []

    def waiting(self, node: Node) -> dict[ToolCall, None]:
        """The calls of the node's thread that have no result yet, in order."""
        return self._waiting.setdefault(node.thread, {})

    def _open(self, source_id: str | None, fallback: Any) -> ToolCall:
        name = source_id or f"call-{hint_of(dump(fallback))}"
        # Some models number their calls afresh in every reply.
        self._ids[name] = count = self._ids.get(name, 0) + 1
        call = ToolCall(name if count == 1 else f"{name}~{count}", source_id, None)
        self._by_id.setdefault(name, []).append(call)
        self._calls.append(call)
        return call

    def request(self, atom: Call, node: Node, agent: Agent | None, time: int) -> ToolCall:
        call = self._open(atom.id, [atom.name, atom.arguments])
        call.entry = entry = self._journal.add("tool-call", call.id, node, agent, time, atom)
        entry.name, entry.content, entry.call_id = atom.name, atom.arguments, call.id
        self.waiting(node)[call] = None
        return call

    def begin_run(self, node: Node, run: ToolRun, agent: Agent | None) -> ToolCall | None:
        """The call that this run carries out, or None if it is a second attempt at one."""
        call = self._requested_as(run, node)
        if call is None:
            earlier = next((one for one in reversed(self.with_id(run.call_id)) if one.is_of(run.name)), None)
            if earlier and earlier.requested and earlier.run and earlier.run.failed and earlier.told is None:
                earlier.run.echoes |= earlier.run.content
                earlier.run, self._of_run[node] = run, earlier
                return None
            call = self.request(Call(run.call_id, run.name or UNKNOWN, run.arguments), node, agent, run.start)
        entry = call.entry
        assert entry is not None
        call.run, self._of_run[node] = run, call
        if entry.source is entry.item.source:
            entry.item, entry.source, entry.time = run.item, run.item.source, run.start or entry.time
        if entry.content is None:
            entry.content = run.arguments
        entry.from_history = False
        node.said = not run.content_events and (run.arguments is None or run.arguments == entry.content)
        return call

    def _requested_as(self, run: ToolRun, node: Node) -> ToolCall | None:
        for call in reversed(self.with_id(run.call_id)):
            if call.run is None and call.entry and (call.result is None or run.name in (None, call.entry.name)):
                return call
        named = [call for call in self.waiting(node) if call.run is None and call.is_of(run.name)]
        same = [call for call in named if call.has(run.name, run.arguments)]
        # A tool of one parameter may report the bare value.
        bare = (call for call in named if call.entry and _only_value(call.entry.content) == run.arguments)
        return next(iter(same), None) or next(bare, None) or next(iter(named), None)

    def end_run(self, node: Node, run: ToolRun) -> None:
        call = self._of_run.pop(node)
        entry = call.result or self._add_result(call, node, run.end, None)
        if run.output is not None or call.told is None:
            entry.item, entry.source = run.item, run.result_source or run.item.source
        entry.time, entry.from_history = run.end or entry.time, False

    def delegation_to(self, name: str | None, caller: Node) -> ToolCall | None:
        """The caller's open call of an agent by its name, for which some frameworks write no tool span."""
        call = next((one for one in self.waiting(caller) if not (one.run or one.delegated) and one.is_of(name)), None)
        if call:
            call.delegated = True
        return call

    def end_delegation(self, call: ToolCall, caller: Node, node: Node, answer: Any) -> None:
        if call.result is None:
            self._add_result(call, node, node.step.end, None).content = answer
            self.waiting(caller).pop(call, None)

    def tell(self, call: ToolCall | None, atom: Result, node: Node, time: int, *, from_history: bool) -> ToolCall:
        """Notes the result that a model was given for a call, or for one that is not known."""
        if call is None:
            report = dump([atom.id, atom.name, atom.output])
            call = self._uncalled[report] = self._uncalled.get(report) or self._open(atom.id, report)
        if call.result is None:
            self._add_result(call, node, time, atom).from_history = from_history and call.run is None
        assert call.result is not None
        if call.told is None:
            call.told = atom
            if call.run and call.run.output is None:
                call.result.item, call.result.source = node.step.item, atom.source or node.step.item.source
        call.result.failed |= atom.failed
        return call

    def _add_result(self, call: ToolCall, node: Node, time: int, atom: Result | None) -> Entry:
        agent = call.entry.agent if call.entry else None
        call.result = entry = self._journal.add("tool-result", call.id, node, agent, time, atom)
        entry.call_id, entry.parent = call.id, call.entry or entry.parent
        self.waiting(node).pop(call, None)
        return entry

    def settle(self) -> None:
        """Gives each result its best output, and each successful call the files that it changed."""
        for call in self._calls:
            result, run, told = call.result, call.run, call.told
            if result is None:
                continue
            result.failed |= run is not None and run.failed
            if run is None or run.output is None:
                unless_told = run.failure if run else result.content
                result.content = told.output if told and told.output is not None else unless_told
            elif told is None or told.output is None or told.output == run.output:
                result.content = run.output
            elif _is_encoding_of(run.output, told.output):
                result.content = told.output
            else:
                result.content = run.output
                if not _is_encoding_of(told.output, run.output):
                    result.attributes = {"output-as-told": told.output}
            if call.entry and not result.failed:
                call.entry.changes = changes_of(call.entry, result.content, run)


def _only_value(arguments: Any) -> Any:
    return next(iter(arguments.values())) if isinstance(arguments, dict) and len(arguments) == 1 else arguments


def _is_encoding_of(text: Any, value: Any) -> bool:
    """Whether `text` is only `value` once more, as JSON."""
    if not isinstance(text, str):
        return False
    return plain_text(text) == plain_text(value) or tool_output(f"[{text}]") == [value]
