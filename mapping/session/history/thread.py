"""Write each message of a thread as an entry once, however often it is resent."""

import re
from collections.abc import Iterable

from msgspec import Struct

from mapping.json_values import Json, comparable_text
from mapping.model.message_parts import (
    MessagePart,
    Note,
    Prompt,
    Reasoning,
    Reply,
    StopReason,
    SystemPrompt,
    ToolRequest,
    ToolResult,
)
from mapping.model.session import Agent, Entry, EntryType
from mapping.session.entry_list import UNKNOWN_TIME, EntryList
from mapping.session.history.alignment import Alignment
from mapping.session.history.cursor import TurnCursor
from mapping.session.history.turns import (
    MODEL_OUTPUT_TYPES,
    TextPart,
    Turn,
    end_of_history,
    split_into_turns,
    system_prompt_of,
    text_key,
)
from mapping.session.ids import weak_hash
from mapping.session.statements import wrapped_prompt
from mapping.session.tool_calls import ToolCalls
from mapping.session.tree import Node, StatedRun, item_key

# The longest label, such as "Observation: ", under which a tool's output may be passed on as a prompt.
_MAX_LABEL_LENGTH = 40
# How an agent's loop opens the outcome of an action that the model wrote as text.
_FEEDBACK_LABEL = re.compile(r"\s*(?:Observation|Call id|exitcode|Tool (?:result|output|response))s?:", re.IGNORECASE)
# How many parts after resent reasoning are searched for the answer that it led to.
_REASONING_LOOKAHEAD = 3


class _Input(Struct, frozen=True):
    """The input that is being read, and the step that it is from."""

    parts: list[MessagePart]
    node: Node
    agent: Agent | None
    delta: bool
    truncated: bool


class Thread:
    """One exchange between agents and whoever prompts them. The user does not see an `internal` one."""

    def __init__(self, entries: EntryList, tool_calls: ToolCalls, *, internal: bool) -> None:
        self._entries = entries
        self._tool_calls = tool_calls
        self._internal = internal
        self._turns: list[Turn] = []
        self._cursor: TurnCursor | None = None
        """Where the latest input ended."""
        self._previous_input: list[MessagePart] = []
        self._previous_agent: Agent | None = None
        self._reply_authors: dict[tuple[str, str], Agent | None] = {}
        """The agent that gave each reply, by trace id and text."""
        self.last_answer: Entry | None = None
        """The `assistant` entry of the latest output."""
        self.entries_without_agent: list[Entry] = []
        """Entries that will belong to whichever agent answers next."""

    @property
    def current_turn(self) -> Turn:
        """The latest turn. One with no prompt is begun if there is none yet."""
        if not self._turns:
            self._turns.append(Turn())
        return self._turns[-1]

    def add_input(
        self, parts: list[MessagePart], node: Node, agent: Agent | None, *, delta: bool, truncated: bool = False
    ) -> None:
        """Write entries for what is new in the input of a model call or an agent run.

        A `delta` holds only what is new since the thread's last call. A `truncated` input lacks its end.
        """
        input = _Input(parts, node, agent, delta, truncated)
        history_end = len(parts) if truncated else end_of_history(parts)
        if delta:
            self._cursor = TurnCursor(self.current_turn) if self._turns else None
            self._read_parts(input, 0, len(parts), history_end)
        elif self._extends_previous_input(input):
            self._read_parts(input, len(self._previous_input), len(parts), history_end)
        else:
            self._align_and_read(input, history_end)
        self._previous_input = [] if delta else parts
        self._previous_agent = agent

    def _extends_previous_input(self, input: _Input) -> bool:
        """Tell whether the input is the previous one with more at its end, so that reading can simply go on."""
        length = len(self._previous_input)
        if not 0 < length < len(input.parts) or input.agent is not self._previous_agent:
            return False
        ended_in_current_turn = self._cursor is not None and self._cursor.turn is self.current_turn
        is_same_user = self.current_turn.user == input.node.user
        return ended_in_current_turn and is_same_user and input.parts[:length] == self._previous_input

    def _align_and_read(self, input: _Input, history_end: int) -> None:
        """Match the input's turns with the known ones, insert those that are new, and read each."""
        resent_turns = split_into_turns(input.parts)
        # What precedes the first turn is resent with every call. It is remembered with the thread's first turn.
        preamble_turn = self._turns[0] if self._turns else Turn()
        self._cursor = TurnCursor(preamble_turn)
        self._read_parts(input, 0, resent_turns[0].start, history_end=0)

        trace_id = input.node.step.item.trace_id
        last = resent_turns[-1]
        alignment = Alignment(
            known=self._turns,
            resent=resent_turns,
            parts=input.parts,
            agent=input.agent,
            user=input.node.user,
            system_prompt=system_prompt_of(input.node.step),
            trace_id=trace_id,
            ends_in_new_prompt=last.prompt is not None and last.start >= history_end,
        )
        matches = alignment.matches()
        for resent, turn, next_known in zip(resent_turns, matches, _next_known_turns(matches), strict=True):
            if turn is None:
                texts = {} if self._turns else preamble_turn.texts
                turn = Turn(texts=texts, trace_id=trace_id)
                position = self._turns.index(next_known) if next_known else len(self._turns)
                self._turns.insert(position, turn)
                self._entries.insert_before = next_known.first_entry if next_known else None
            self._cursor = TurnCursor(turn)
            start = resent.start
            first = input.parts[start]
            if isinstance(first, Prompt):
                self._read_prompt(first, turn, input, from_history=start < history_end)
                start += 1
            self._read_parts(input, start, resent.stop, history_end)
            self._entries.insert_before = None

    def _read_parts(self, input: _Input, start: int, stop: int, history_end: int) -> None:
        """Read the input from `start` up to `stop`, in the cursor's turn. A prompt begins a new turn."""
        if self._cursor:
            self._cursor.expected_calls = None
        parts = input.parts
        for index in range(start, stop):
            part = parts[index]
            from_history = index < history_end
            if type(part) is SystemPrompt:
                self._entries.add_system_prompt(part, input.node, input.agent)
            elif type(part) is Prompt:
                turn = Turn(trace_id=input.node.step.item.trace_id)
                self._turns.append(turn)
                self._cursor = TurnCursor(turn)
                self._read_prompt(part, turn, input, from_history=from_history)
            elif type(part) is ToolRequest:
                self._read_request(part, map(parts.__getitem__, range(index, stop)), input)
            elif type(part) is ToolResult:
                call = self._open_cursor().match_result(part, self._tool_calls.with_id(part.id))
                time = UNKNOWN_TIME if from_history else input.node.step.start
                self._tool_calls.add_result(call, part, input.node, time, from_history=from_history)
            elif isinstance(part, TextPart) and self._count_text(part, input):
                following = parts[index + 1 : min(stop, index + 1 + _REASONING_LOOKAHEAD)]
                self._add_text(part, following, input, from_history=from_history)

    def _open_cursor(self) -> TurnCursor:
        """Return the cursor, setting it on the current turn if there is none."""
        if self._cursor is None:
            self._cursor = TurnCursor(self.current_turn)
        return self._cursor

    def _read_prompt(self, prompt: Prompt, turn: Turn, input: _Input, *, from_history: bool) -> None:
        """Write the turn's prompt, unless it has one already."""
        if turn.prompt is not None:
            if turn.first_entry and turn.first_entry.content != prompt.content:
                input.node.content_in_entries = False
            return
        entry = self._add_entry("user", prompt.text, prompt, input, from_history=from_history, before=turn.first_entry)
        entry.content = prompt.content
        turn.prompt = prompt.text.strip()
        turn.user = input.node.user
        turn.first_entry = entry
        typed = prompt.typed
        run = input.node.stated_run
        if run and typed and not (from_history or self._internal):
            typed = self._typed_in_run(typed, run, input.agent)
        written_by_program = turn.prompt != "" and (not typed or self._is_relayed(turn.prompt, input))
        entry.internal = self._internal or written_by_program
        if typed and not entry.internal:
            entry.dialog_texts = [typed]

    def _typed_in_run(self, text: str, run: StatedRun, agent: Agent | None) -> str:
        """Return what the user typed of a new prompt, going by what the run states. That may be nothing."""
        if text.strip() in run.prompts:
            run.prompt_is_in_dialog = True
            return text
        if not run.prompt_is_in_dialog:
            wrapped = None if run.has_exact_prompt else wrapped_prompt(text, run)
            run.prompt_is_in_dialog = wrapped is not None
            return wrapped or ""
        # Within a run, a user can only speak again to an agent that has stopped to wait.
        previous = self._turns[-2] if len(self._turns) > 1 else Turn()
        has_replied = previous.final_reply is not None and not previous.ends_in_tool_run
        is_waiting = has_replied and agent in previous.answered_by
        is_feedback = _FEEDBACK_LABEL.match(text) is not None
        return text if is_waiting and not is_feedback and wrapped_prompt(text, run) is None else ""

    def _is_relayed(self, prompt: str, input: _Input) -> bool:
        """Tell whether a message in the user's role is really another agent's reply, or a tool's output."""
        author = self._reply_authors.get((input.node.step.item.trace_id, prompt), input.agent)
        if author is not input.agent:
            return True
        if len(self._turns) < 2:
            return False
        previous_turn = self._turns[-2]
        return _is_labelled_tool_output(prompt, previous_turn) or _stands_for_a_result(input, previous_turn)

    def _read_request(self, request: ToolRequest, remaining: Iterable[MessagePart], input: _Input) -> None:
        """Match a tool request in the input with a known call, or write it as a call from history."""
        cursor = self._open_cursor()
        same_id = self._tool_calls.with_id(request.id)
        call = cursor.match_request(request, same_id, remaining, delta=input.delta, truncated=input.truncated)
        if call is None:
            call = self._tool_calls.find_unrequested(request, input.node)
        if call is None:
            call = self._tool_calls.add_request(request, input.node, input.agent, UNKNOWN_TIME)
            assert call.entry is not None
            call.entry.from_history = True
            cursor.turn.answered_by.add(input.agent)
        elif not call.requested:
            call.use_arguments_of(request)
        elif not call.matches(request.name, request.arguments):
            input.node.content_in_entries = False
        cursor.turn.add_requested_call(call)
        cursor.add_request(call, request)

    def _count_text(self, part: TextPart, input: _Input) -> bool:
        """Count one occurrence of a text in the input. Return whether it is new to the turn."""
        cursor = self._open_cursor()
        key = text_key(part)
        count = cursor.text_counts.get(key, 0) + 1
        cursor.text_counts[key] = count
        if input.delta:
            return True
        if key in cursor.turn.texts:
            return count > len(cursor.turn.texts[key])
        if cursor.turn.contains_text(key):
            # Known words have come back joined, split or spaced differently. The span keeps that form of them.
            input.node.content_in_entries = False
            return False
        return True

    def _add_text(self, part: TextPart, following: list[MessagePart], input: _Input, *, from_history: bool) -> None:
        """Write a reply, reasoning or note that is first seen in an input."""
        cursor = self._open_cursor()
        turn = cursor.turn
        # Another reply where the model's own is due is the application's rewrite of it.
        final_reply_is_due = turn.final_reply is not None and (Reply, turn.final_reply) not in cursor.text_counts
        is_rewrite = final_reply_is_due and not input.delta
        if isinstance(part, Reasoning):
            # Some producers show reasoning only when it is resent. It goes before the answer that it led to.
            answer = self._find_answer(following, turn)
            entry = self._add_entry("reasoning", part.text, part, input, from_history=True, before=answer)
            self._fill_reasoning(entry, part)
            if answer:
                entry.agent = answer.agent
        elif isinstance(part, Reply) and not is_rewrite:
            entry = self._add_entry("assistant", part.text, part, input, from_history=True)
            self._fill_answer(entry, [part])
            turn.answered_by.add(input.agent)
        else:
            _, text = text_key(part)
            role = part.role if isinstance(part, Note) else "assistant"
            entry = self._add_entry("system-event", text, part, input, from_history=from_history)
            entry.name = "message"
            entry.content = {"role": role, "content": part.content}
        turn.add_text(part, entry)
        turn.first_entry = turn.first_entry or entry

    def _find_answer(self, parts: list[MessagePart], turn: Turn) -> Entry | None:
        """Return the turn's entry for the first of these parts that is a known reply or a known answer's request."""
        for part in parts:
            if isinstance(part, Reply) and text_key(part) in turn.texts:
                return turn.texts[text_key(part)][0]
            if isinstance(part, ToolRequest):
                for call in self._tool_calls.with_id(part.id):
                    parent = call.entry.parent if call.entry else None
                    if parent and parent.type == "assistant" and call in turn.calls:
                        return parent
        return None

    def _add_entry(
        self,
        type: EntryType,
        text: str,
        part: MessagePart,
        input: _Input,
        *,
        from_history: bool,
        before: Entry | None = None,
    ) -> Entry:
        """Add an entry for a part of the input: just before `before` if it is given, and else in the usual place."""
        time = UNKNOWN_TIME if from_history else input.node.step.start
        usual_place = self._entries.insert_before
        self._entries.insert_before = before or usual_place
        entry = self._entries.add(type, weak_hash(text), input.node, input.agent, time, part)
        self._entries.insert_before = usual_place
        entry.from_history = from_history
        if input.agent is None:
            self.entries_without_agent.append(entry)
        return entry

    def add_output(
        self, parts: list[MessagePart], node: Node, agent: Agent | None, *, input_truncated: bool = False
    ) -> Entry:
        """Write the reasoning, the one `assistant` entry and the tool calls of an output. Return that entry."""
        # The output belongs to the turn in which its input ended, if that end is known.
        turn = self._cursor.turn if self._cursor and not input_truncated else self.current_turn
        time = node.step.end or node.step.start
        for part in parts:
            if type(part) is Reasoning:
                reasoning = self._entries.add("reasoning", weak_hash(part.text), node, agent, time, part)
                self._fill_reasoning(reasoning, part)
                turn.add_text(part, reasoning)

        replies = [part for part in parts if type(part) is Reply]
        first_reply = replies[0] if replies else None
        answer = self._entries.add("assistant", item_key(node.step.item), node, agent, time, first_reply)
        self._fill_answer(answer, replies)
        self.last_answer = answer
        turn.first_entry = turn.first_entry or answer
        self._read_output(parts, answer, turn, node)

        if not MODEL_OUTPUT_TYPES.isdisjoint(map(type, parts)):
            turn.answered_by.add(agent)
            turn.ends_in_tool_run = False
            turn.system_prompt = system_prompt_of(node.step)
        if agent:
            for entry in self.entries_without_agent:
                entry.agent = agent
            self.entries_without_agent.clear()
        return answer

    def _read_output(self, parts: list[MessagePart], answer: Entry, turn: Turn, node: Node) -> None:
        """Add an output's replies to the turn, and write its tool calls and the results that the provider gave."""
        # It pairs the results that the provider gave with their requests. Few outputs have any.
        cursor = TurnCursor(turn) if ToolResult in map(type, parts) else None
        for part in parts:
            if type(part) is Reply:
                _, text = text_key(part)
                turn.add_text(part, answer)
                turn.final_reply = text
                self._reply_authors[node.step.item.trace_id, text] = answer.agent
            elif type(part) is ToolRequest:
                call = self._tool_calls.add_request_of_answer(part, node, answer)
                turn.add_requested_call(call)
                turn.final_reply = None
                if cursor:
                    cursor.add_request(call, part)
            elif cursor and type(part) is ToolResult:
                answered_call = cursor.match_result(part, self._tool_calls.with_id(part.id))
                self._tool_calls.add_result(answered_call, part, node, answer.time, from_history=False)
            elif isinstance(part, StopReason):
                answer.stop_reason = part.reason or None
            elif not isinstance(part, Reasoning):
                node.content_in_entries = False

    def _fill_reasoning(self, entry: Entry, reasoning: Reasoning) -> None:
        entry.content = reasoning.text
        entry.encrypted = reasoning.encrypted
        entry.internal = self._internal

    def _fill_answer(self, entry: Entry, replies: list[Reply]) -> None:
        entry.internal = self._internal
        if any(reply.parts for reply in replies):
            entry.content = [block for reply in replies for block in _blocks_of(reply)]
        elif replies:
            entry.content = "\n\n".join([reply.text for reply in replies])
        if not self._internal:
            entry.dialog_texts = [reply.text for reply in replies if reply.text.strip()]


def _next_known_turns(matches: list[Turn | None]) -> list[Turn | None]:
    """Return, for each resent turn, the match of the nearest later one that has a match."""
    next_known: list[Turn | None] = [None]
    for match in reversed(matches[1:]):
        next_known.append(match or next_known[-1])
    return next_known[::-1]


def _is_labelled_tool_output(prompt: str, previous_turn: Turn) -> bool:
    """Tell whether a prompt is a label and the output of a tool that the model asked for in plain text."""
    if not (previous_turn.answered_by and previous_turn.calls):
        return False
    call = next(reversed(previous_turn.calls))
    if call.requested or call.run is None or not call.run.output:
        return False
    label = prompt.removesuffix(comparable_text(call.run.output))
    return label != prompt and label.rstrip().endswith(":") and len(label) <= _MAX_LABEL_LENGTH


def _stands_for_a_result(input: _Input, previous_turn: Turn) -> bool:
    """Tell whether an input ends in a prompt where a tool's result is due, and so a producer gave it the wrong role.

    No model API takes a prompt there. A transcript may have one, where the user interrupted.
    """
    item = input.node.step.item
    is_as_sent = input.delta or item.origin.resource.snapshot or item.origin.resource.person
    if is_as_sent or previous_turn.trace_id != item.trace_id:
        return False
    before_prompts = next((part for part in reversed(input.parts) if type(part) is not Prompt), None)
    return type(input.parts[-1]) is Prompt and type(before_prompts) is ToolRequest


def _blocks_of(reply: Reply) -> list[Json]:
    return reply.parts or [{"type": "text", "content": reply.text}]
