"""Match the tool calls and results in one copy of a turn with those that the turn is known to have."""

from collections import OrderedDict
from collections.abc import Iterable, Iterator
from itertools import islice

from msgspec import Struct, field

from mapping.model.message_parts import MessagePart, Prompt, ToolRequest, ToolResult
from mapping.session.history.turns import TextKey, Turn
from mapping.session.pairing import MAX_CANDIDATES, RequestKey, ToolCall, request_key


class TurnCursor(Struct):
    """How far one copy of a turn has been read. Each known text and call may be matched once in a copy."""

    turn: Turn
    text_counts: dict[TextKey, int] = {}
    """How often each text has occurred in this copy."""
    matched_calls: set[ToolCall] = set()
    """The calls whose requests this copy has shown."""
    awaiting_result: OrderedDict[ToolCall, str | None] = field(default_factory=OrderedDict)
    """The calls whose results this copy has yet to show, each with its id here. Some producers make up new ids."""
    awaiting_by_id: dict[str | None, list[ToolCall]] = {}
    """The calls that have been in `awaiting_result`, by their id here."""
    matched_counts: dict[RequestKey | str, int] = {}
    """How many calls at the start of each of the turn's lists are known to be matched."""
    expected_calls: list[ToolCall] | None = None
    """The turn's newest calls, as many as this copy has requests left, the oldest last. None until it is needed."""

    def add_request(self, call: ToolCall, request: ToolRequest) -> None:
        """Note that this request in the copy is that call."""
        self.matched_calls.add(call)
        self.awaiting_result[call] = request.id
        if request.id:
            self.awaiting_by_id.setdefault(request.id, []).append(call)

    def match_request(
        self,
        request: ToolRequest,
        same_id: list[ToolCall],
        remaining: Iterable[MessagePart],
        *,
        delta: bool,
        truncated: bool,
    ) -> ToolCall | None:
        """Return the known call that a request repeats, if any.

        `same_id` is the session's calls that have the request's id, and `remaining` is the copy from the request on.
        """
        if len(same_id) == 1:
            call = same_id[0]
            if call in self.turn.calls and call not in self.matched_calls:
                return call
        # Counting back from the end needs a copy that is a whole history and has its end.
        if not (delta or truncated):
            expected = self._next_expected_call(remaining)
            if expected and expected.matches(request.name, request.arguments):
                id_is_another_calls = bool(same_id) and expected.source_id != request.id
                if not id_is_another_calls:
                    return expected
        candidates = self._candidates_by_id(request, same_id) or self._candidates_by_name(request, delta=delta)
        for call in candidates:
            if call.matches(request.name, request.arguments):
                return call
        return candidates[0] if candidates else None

    def _next_expected_call(self, remaining: Iterable[MessagePart]) -> ToolCall | None:
        """Return the call that comes next, supposing that a trimmed copy has kept the turn's newest calls."""
        if self.expected_calls is None:
            newest_first = (call for call in reversed(self.turn.calls) if call.requested)
            self.expected_calls = list(islice(newest_first, _count_requests_in_turn(remaining)))
        expected = self.expected_calls
        while expected and expected[-1] in self.matched_calls:
            expected.pop()
        return expected[-1] if expected else None

    def _candidates_by_id(self, request: ToolRequest, same_id: list[ToolCall]) -> list[ToolCall]:
        unmatched = [call for call in same_id if call.entry and call not in self.matched_calls]
        in_this_turn = [call for call in unmatched if call in self.turn.calls]
        if in_this_turn:
            return in_this_turn
        # Some models use an id again, so a call that was requested in another turn has to be equal too.
        return [call for call in unmatched if not call.requested or call.matches(request.name, request.arguments)]

    def _candidates_by_name(self, request: ToolRequest, *, delta: bool) -> list[ToolCall]:
        key = request_key(request.name, request.arguments)
        same_tool = [
            *self._first_unmatched(key, self.turn.calls_by_request.get(key, [])),
            *self._first_unmatched(request.name, self.turn.calls_by_tool.get(request.name, [])),
        ]
        if delta:
            # A delta repeats no request, but it may bring the request of a call that is known from its run.
            return [call for call in same_tool if not call.requested]
        if not request.id:
            return same_tool
        # The request's id matched nothing, so only equal arguments can make it a call that was requested before.
        return [call for call in same_tool if not call.requested or call.matches(request.name, request.arguments)]

    def _first_unmatched(self, key: RequestKey | str, calls: list[ToolCall]) -> Iterator[ToolCall]:
        """Yield the first few calls of one of the turn's lists that this copy has not shown."""
        start = self.matched_counts.get(key, 0)
        while start < len(calls) and calls[start] in self.matched_calls:
            start += 1
        self.matched_counts[key] = start
        return (call for call in calls[start : start + MAX_CANDIDATES] if call not in self.matched_calls)

    def match_result(self, result: ToolResult, same_id: list[ToolCall]) -> ToolCall | None:
        """Return the call that a result answers, if any. `same_id` is the session's calls that have the result's id."""
        call = self._call_by_id(result, same_id) or self._call_by_order(result)
        if call:
            self.awaiting_result.pop(call, None)
        return call

    def _call_by_id(self, result: ToolResult, same_id: list[ToolCall]) -> ToolCall | None:
        if not result.id:
            return None
        with_id = self.awaiting_by_id.get(result.id, [])
        while with_id:
            call = with_id.pop(0)
            if call in self.awaiting_result:
                return call
        for call in reversed(same_id):
            if call in self.turn.calls:
                return call
        return same_id[-1] if same_id else None

    def _call_by_order(self, result: ToolResult) -> ToolCall | None:
        candidates: Iterable[ToolCall] = self.awaiting_result
        if not candidates and not result.id:
            candidates = (call for call in self.turn.calls if call.sent_result is None)
        return next((call for call in candidates if result.name is None or call.is_named(result.name)), None)


def _count_requests_in_turn(parts: Iterable[MessagePart]) -> int:
    """Count the tool requests before the next prompt."""
    count = 0
    for part in parts:
        if type(part) is Prompt:
            break
        if type(part) is ToolRequest:
            count += 1
    return count
