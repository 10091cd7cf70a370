"""Go through the steps in order, and write the entries that each gives as it begins and as it ends."""

from bisect import bisect_left
from itertools import pairwise

from msgspec.structs import replace
from uuid_utils import UUID

from mapping.items import Gap, Span
from mapping.json_values import structured
from mapping.model.dialects import Dialects
from mapping.model.message_parts import MessagePart, Note, Prompt, Reasoning, Reply, SystemPrompt, ToolRequest
from mapping.model.session import Agent, Entry
from mapping.model.steps import AgentRun, Exchange, ModelCall, OtherStep, ToolRun
from mapping.session.agents import AgentRegistry
from mapping.session.entry_list import EntryList
from mapping.session.history.thread import Thread
from mapping.session.history.turns import text_key
from mapping.session.pairing import ToolCall
from mapping.session.placement import find_launchers
from mapping.session.tool_calls import ToolCalls
from mapping.session.tree import Node, ThreadKey, item_key


def write_entries(nodes: list[Node], namespace: UUID, dialects: Dialects) -> tuple[list[Entry], list[Agent], list[Gap]]:
    """Return the session's entries, its agents and their gaps, from nodes that have been merged and placed."""
    writer = _EntryWriter(nodes, dialects)
    endings = _schedule_endings(nodes)
    for index, node in enumerate(nodes):
        writer.begin(node)
        for ended in endings.get(index, ()):
            writer.end(ended)
    return writer.finish(namespace)


def _schedule_endings(nodes: list[Node]) -> dict[int, list[Node]]:
    """Return, by index, the tool and agent runs that end after that node has begun and before the next does."""
    positions = [node.position for node in nodes]
    last_descendants: dict[Node | None, int] = {}
    schedule = []
    for index in reversed(range(len(nodes))):
        node = nodes[index]
        last_descendant = last_descendants.get(node, index)
        if last_descendant > last_descendants.get(node.parent, 0):
            last_descendants[node.parent] = last_descendant
        if type(node.step) not in (ToolRun, AgentRun) or node.merged_into:
            continue
        end = max(node.step.end, node.position)
        # A tool may return while the agent that it launched goes on. Any other run outlasts what is below it.
        returned_early = type(node.step) is ToolRun and node.step.end != 0 and end < positions[last_descendant]
        if returned_early:
            not_before = index
        else:
            not_before = last_descendant
            end = max(end, positions[last_descendant])
        last_begun = bisect_left(positions, end) - 1
        # Of two runs that end together, the inner one ends first.
        schedule.append((max(not_before, last_begun), end, -node.depth, index))
    endings: dict[int, list[Node]] = {}
    for after_index, _, _, index in sorted(schedule):
        endings.setdefault(after_index, []).append(nodes[index])
    return endings


class _EntryWriter:
    """Passes each step to its thread or to the tool calls, and writes an event for any other."""

    def __init__(self, nodes: list[Node], dialects: Dialects) -> None:
        self._entries = EntryList()
        self._tool_calls = ToolCalls(self._entries, nodes, dialects)
        self._launchers = find_launchers(nodes)
        self._agents = AgentRegistry(nodes, self._launchers, dialects)
        self._threads: dict[ThreadKey, Thread] = {}
        self._answers_by_response_id: dict[str, Entry] = {}
        self._delegated_calls: dict[Node, ToolCall] = {}
        """For an agent run that is under way, the tool call that it carries out."""

    def begin(self, node: Node) -> None:
        """Write what is known when a step begins. For a model call, that includes its output."""
        step = node.step
        if node.merged_into and not isinstance(step.item, Span):
            return
        if node.merged_into or node.is_wrapper:
            # Other entries hold its content, but every span has an entry to carry it.
            primary_entry = node.primary.entry
            self._add_event(node, "span", primary_entry.agent if primary_entry else None)
            return
        agent = self._agents.agent_of(node)
        thread = self._threads.get(node.thread) or self._open_thread(node, agent)
        if type(step) is ModelCall:
            self._add_model_call(node, step, agent or _agent_of_parent(node), thread)
        elif isinstance(step, ToolRun):
            self._begin_tool_run(node, step, agent or _agent_of_parent(node), thread)
        elif isinstance(step, AgentRun):
            self._begin_agent_run(node, step, agent, thread)
        elif isinstance(step, OtherStep):
            self._add_other_step(node, step, agent or _agent_of_parent(node))
            self._add_stated_prompt(node, agent, thread)

    def end(self, node: Node) -> None:
        """Write the outcome of a tool run or an agent run."""
        if isinstance(node.step, ToolRun):
            self._tool_calls.end_run(node, node.step)
        elif isinstance(node.step, AgentRun):
            self._end_agent_run(node, node.step, self._threads[node.thread])

    def finish(self, namespace: UUID) -> tuple[list[Entry], list[Agent], list[Gap]]:
        """Complete the entries, and return them with the agents and the gaps."""
        gaps = self._tool_calls.finish()
        entries = self._entries.finish(namespace)
        agents = self._agents.finish(entries)
        return entries, agents, gaps

    def _open_thread(self, node: Node, agent: Agent | None) -> Thread:
        """Make the node's thread. A launched agent's begins with the prompt that the launching tool was given."""
        thread = Thread(self._entries, self._tool_calls, internal=node.thread is not None)
        self._threads[node.thread] = thread
        launcher = self._launchers.get(node.thread) if isinstance(node.thread, str) else None
        if launcher and launcher.tool_run.delegation:
            prompt = Prompt(launcher.tool_run.delegation, source=launcher.step.item.source)
            thread.add_input([prompt], node, agent, delta=True)
        return thread

    def _add_event(self, node: Node, name: str, agent: Agent | None) -> Entry:
        """Add a `system-event` entry that stands for the node."""
        entry = self._entries.add("system-event", item_key(node.step.item), node, agent, node.step.start)
        entry.name = name
        node.entry = entry
        return entry

    def _add_other_step(self, node: Node, step: OtherStep, agent: Agent | None) -> None:
        is_logged_system_prompt = step.event_type == "system-prompt" and not isinstance(step.item, Span)
        text = step.data.get("content") if is_logged_system_prompt and step.data else None
        if isinstance(text, str):
            node.entry = self._entries.add_system_prompt(SystemPrompt(text), node, agent)
        else:
            self._add_event(node, step.event_type, agent)
        if node.entry:
            node.entry.content = step.data
        if agent and step.event_type == "handoff":
            self._agents.set_last_caller(node, agent)

    def _add_stated_prompt(self, node: Node, agent: Agent | None, thread: Thread) -> None:
        """Write the prompt that a run states if no model call was given it, as when the run failed before one."""
        run = node.stated_run
        if run and run.node is node and not run.prompt_is_in_calls:
            thread.add_input(run.statement.inputs, node, agent, delta=False)

    def _add_input(self, node: Node, step: Exchange, agent: Agent | None, thread: Thread) -> None:
        for part in step.instructions:
            if isinstance(part, SystemPrompt):
                self._entries.add_system_prompt(part, node, agent)
            else:
                node.content_in_entries = False
        inputs = [_prompt_as_note(part) for part in step.inputs] if step.side_call else step.inputs
        if inputs:
            thread.add_input(inputs, node, agent, delta=step.delta, truncated=step.inputs_truncated)

    def _add_model_call(self, node: Node, step: ModelCall, agent: Agent | None, thread: Thread) -> None:
        if step.side_call:
            thread = Thread(self._entries, self._tool_calls, internal=True)
        # Whatever meets content that it cannot put in an entry clears this.
        node.content_in_entries = True
        self._add_input(node, step, agent, thread)
        answer = thread.add_output(step.outputs, node, agent, input_truncated=step.inputs_truncated)
        answer.model = step.model
        answer.usage = step.usage
        node.entry = answer
        if step.response_id:
            self._answers_by_response_id[step.response_id] = answer
        if step.outputs:
            requests_a_tool = ToolRequest in map(type, step.outputs)
            self._agents.set_last_caller(node, agent if requests_a_tool else None)

    def _begin_tool_run(self, node: Node, step: ToolRun, agent: Agent | None, thread: Thread) -> None:
        requesting_answer = self._answers_by_response_id.get(step.requested_by or "")
        likely_answer = requesting_answer or thread.last_answer
        likely_agent = likely_answer.agent if likely_answer else None
        call = self._tool_calls.begin_run(node, step, agent or likely_agent)
        if call is None:
            self._add_event(node, "tool-retry", agent)
        elif call.entry:
            node.entry = call.entry
            if requesting_answer:
                call.entry.parent = requesting_answer
            if not call.requested:
                thread.current_turn.add_call(call)
                thread.current_turn.ends_in_tool_run = True

    def _begin_agent_run(self, node: Node, step: AgentRun, agent: Agent | None, thread: Thread) -> None:
        # Some producers report the user's prompt as a run that holds nothing else. The prompt's entry stands for it.
        is_only_a_prompt = step.delta and not (step.agent_name or step.launch or step.outputs or node.first_call)
        if isinstance(step.item, Span) and not is_only_a_prompt:
            entry = self._add_event(node, "workflow" if step.workflow else "agent", agent)
            if agent is None and not step.workflow:
                thread.entries_without_agent.append(entry)
            self._link_to_delegating_call(node, entry)
        if not node.has_prompt_below:
            node.content_in_entries = is_only_a_prompt
            last_before_input = self._entries.last_appended
            self._add_input(node, step, agent, thread)
            if node.entry is None and self._entries.last_appended is not last_before_input:
                node.entry = self._entries.last_appended
        if node.has_prompt_below or not step.inputs:
            self._add_stated_prompt(node, agent, thread)
        if node.entry is None:
            self._add_event(node, "agent", agent)

    def _link_to_delegating_call(self, node: Node, entry: Entry) -> None:
        """Put an agent run that opens its own thread under the tool call that names its agent, if there is one."""
        if node.thread is not node or node.enclosing_agent is None:
            return
        call = self._tool_calls.begin_delegation(node.agent_name, node.enclosing_agent)
        if call:
            self._delegated_calls[node] = call
            entry.parent = call.entry

    def _end_agent_run(self, node: Node, step: AgentRun, thread: Thread) -> None:
        """Write whatever output and usage the run has that the steps below it lack."""
        agent = node.entry.agent if node.entry else None
        outputs = self._add_outputs_before_tool_runs(_unwritten_outputs(node, step, thread), node, agent, thread)
        answer = thread.last_answer if node.first_call or node.has_output_below else None
        answer_can_take_usage = answer is not None and answer.usage is None
        if outputs or (step.usage and not answer_can_take_usage):
            answer = thread.add_output(outputs, node, agent)
            answer.model = step.model
        if answer and step.usage:
            answer.usage = step.usage
        call = self._delegated_calls.pop(node, None)
        if call and node.enclosing_agent:
            self._tool_calls.end_delegation(call, node.enclosing_agent, node, answer.content if answer else None)

    def _add_outputs_before_tool_runs(
        self, outputs: list[MessagePart], node: Node, agent: Agent | None, thread: Thread
    ) -> list[MessagePart]:
        """Write each message of a run that requested a tool before that tool's run. Return the outputs after those."""
        start = 0
        first_run: Entry | None = None
        for index, (part, following) in enumerate(pairwise(outputs), start=1):
            if not isinstance(part, ToolRequest):
                continue
            call = self._tool_calls.unrequested_call(part, node)
            first_run = first_run or (call.entry if call else None)
            if first_run and isinstance(following, Reply | Reasoning):
                self._entries.insert_before = first_run
                message = [replace(one, time=one.time or first_run.time) for one in outputs[start:index]]
                answer = thread.add_output(message, node, agent)
                answer.model = node.step.model
                answer.time = first_run.time
                self._entries.insert_before = None
                start = index
                first_run = None
        return outputs[start:]


def _unwritten_outputs(node: Node, step: AgentRun, thread: Thread) -> list[MessagePart]:
    """Return the outputs of an agent run that no step below it has given."""
    if not node.has_output_below:
        return step.outputs
    # Some agents give their answer through a tool, so that no model call has it as text.
    turn = thread.current_turn
    ended_without_reply = turn.final_reply is None or turn.ends_in_tool_run
    replies = [part for part in step.outputs if isinstance(part, Reply)]
    if not (ended_without_reply and node.first_call and replies):
        return []
    last = replies[-1]
    is_prose = isinstance(structured(last.text), str)
    repeats_reply = text_key(last) in turn.texts or bool(turn.final_reply and turn.final_reply in last.text)
    return [last] if is_prose and not repeats_reply else []


def _agent_of_parent(node: Node) -> Agent | None:
    return node.parent.entry.agent if node.parent and node.parent.entry else None


def _prompt_as_note(part: MessagePart) -> MessagePart:
    """Turn a side call's prompt into a note, because the user did not write it. Leave any other part as it is."""
    if isinstance(part, Prompt):
        return Note("harness", part.content, source=part.source, time=part.time)
    return part
