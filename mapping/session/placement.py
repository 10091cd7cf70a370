"""Work out where each step belongs: under which tool and agent, and in which thread of the conversation."""

from bisect import bisect_left, insort

from mapping.model.dialects import Dialects
from mapping.model.message_parts import Prompt
from mapping.model.steps import AgentRun, Exchange, ToolRun
from mapping.session.statements import apply_statements
from mapping.session.tasks import Branch, find_tasks, missing_parent
from mapping.session.tree import Node

# Within a step of one of these kinds, a model gives a verdict or a query, and no answer to the user.
_INTERNAL_KINDS = frozenset({"GUARDRAIL", "EVALUATOR", "RETRIEVER", "RERANKER"})


def place_steps(nodes: list[Node], calls: list[Node], dialects: Dialects) -> None:
    """Set each node's placement fields, and remove from agent runs the usage that is counted below them.

    `calls` are the distinct model calls among the nodes.
    """
    agent_runs = [node for node in nodes if type(node.step) is AgentRun]
    _set_enclosing_runs(nodes)
    _set_first_calls(calls)
    _mark_workflows(agent_runs)
    tasks = find_tasks(calls)
    for node in nodes:
        _set_thread_and_agent(node, tasks)
    if apply_statements(nodes, dialects):
        for node in nodes:
            _set_thread_and_agent(node, tasks)
    _summarise_below_agents(calls + agent_runs[::-1])


def _set_enclosing_runs(nodes: list[Node]) -> None:
    for node in nodes:
        parent = node.parent
        if parent:
            node.enclosing_tool = parent.primary if type(parent.step) is ToolRun else parent.enclosing_tool
            node.enclosing_agent = parent if type(parent.step) is AgentRun else parent.enclosing_agent


def _direct_agent_run(node: Node) -> Node | None:
    """Return the agent run above the node, unless a tool run lies between them."""
    agent_run = node.enclosing_agent
    if agent_run and agent_run.enclosing_tool is node.enclosing_tool:
        return agent_run
    return None


def _set_first_calls(calls: list[Node]) -> None:
    for node in calls:
        agent_run = _direct_agent_run(node)
        if agent_run and agent_run.first_call is None and not node.call.side_call:
            agent_run.first_call = node.call


def _mark_workflows(agent_runs: list[Node]) -> None:
    """Mark as a workflow each run that only runs other agents, and whose name is not said to be an agent's."""
    for node in agent_runs:
        outer = _direct_agent_run(node)
        if outer and outer.first_call is None:
            assert isinstance(outer.step, AgentRun)
            outer.step.workflow |= outer.step.name_is_guess


def _set_thread_and_agent(node: Node, tasks: dict[Branch, str]) -> None:
    """Give a node its parent's thread, agent name and launch, except where it begins its own."""
    step = node.step
    parent = node.parent
    if parent:
        node.agent_name = parent.agent_name
        node.launch = parent.launch
        node.thread = node.enclosing_tool if type(parent.step) is ToolRun else parent.thread
    if tasks:
        task = tasks.get(node) or tasks.get(missing_parent(node) or node)
        if task:
            node.thread = f"task {task}"
    if step.kind in _INTERNAL_KINDS or node.is_aside:
        node.thread = node
    if type(step) is AgentRun:
        if step.workflow:
            return
        _separate_from_outer_agent(node)
    if step.launch and step.launch != node.launch:
        node.agent_name = None
        node.launch = step.launch
        node.thread = step.launch
    node.agent_name = step.agent_name or node.agent_name


def _separate_from_outer_agent(agent_run: Node) -> None:
    """Drop what an agent run has inherited from the agent above it, if it is another agent."""
    is_first_within_tool = agent_run.enclosing_tool is not None and _direct_agent_run(agent_run) is None
    if is_first_within_tool:
        # It is not the tool's caller, even if it has no name.
        agent_run.agent_name = None
        agent_run.launch = None
    own_name = agent_run.step.agent_name
    inherited_name = agent_run.agent_name
    if own_name and inherited_name and own_name != inherited_name:
        agent_run.launch = None
        if _has_own_task(agent_run):
            agent_run.thread = agent_run


def _has_own_task(agent_run: Node) -> bool:
    """Tell whether an agent was given a task by the agent above it, rather than taking over that agent's prompt."""
    if agent_run.enclosing_agent is None:
        return False
    outer_prompts = _prompts_of(agent_run.enclosing_agent)
    own_prompts = _prompts_of(agent_run)
    return bool(outer_prompts and own_prompts) and outer_prompts[-1] not in own_prompts


def _prompts_of(agent_run: Node) -> list[str]:
    """Return the prompts in the input of an agent run, and in that of its first model call."""
    assert isinstance(agent_run.step, AgentRun)
    inputs = agent_run.step.inputs
    if agent_run.first_call:
        inputs = inputs + agent_run.first_call.inputs
    return [part.text.strip() for part in inputs if isinstance(part, Prompt)]


def _summarise_below_agents(innermost_first: list[Node]) -> None:
    """Note on each agent run what the calls and runs below it hold.

    An agent's span repeats their messages and tokens, so its own count only where they have none.
    """
    with_usage_below: set[Node] = set()
    with_usage_in_own_thread: set[Node] = set()
    for node in innermost_first:
        step = node.step
        assert isinstance(step, Exchange)
        if node.merged_into:
            continue
        node.stated_usage = step.usage
        only_sums_up_others = node in with_usage_below and node.first_call is None
        if node in with_usage_in_own_thread or only_sums_up_others:
            step.usage = None
        outer = node.enclosing_agent
        if outer is None:
            continue
        if step.usage or node in with_usage_below:
            with_usage_below.add(outer)
        if outer.thread == node.thread and not step.side_call:
            if not outer.has_prompt_below:
                outer.has_prompt_below = node.has_prompt_below or Prompt in map(type, step.inputs)
            outer.has_output_below |= node.has_output_below or bool(step.outputs)
            if step.usage or node in with_usage_in_own_thread:
                with_usage_in_own_thread.add(outer)


def find_launchers(nodes: list[Node]) -> dict[str, Node]:
    """Return the tool run that began each launch of a sub-agent: the one above it, else one that was under way."""
    launchers: dict[str, Node] = {}
    periods: dict[str, tuple[int, int]] = {}
    for node in nodes:
        if node.launch:
            start, end = periods.get(node.launch, (node.step.start, 0))
            periods[node.launch] = (min(start, node.step.start), max(end, node.step.end))
            tool = node.enclosing_tool
            if tool and tool.launch != node.launch:
                launchers.setdefault(node.launch, tool)
    if len(launchers) < len(periods):
        _add_launchers_by_time(launchers, periods, nodes)
    return launchers


def _add_launchers_by_time(launchers: dict[str, Node], periods: dict[str, tuple[int, int]], nodes: list[Node]) -> None:
    """Find a tool run for each launch that has none above it. `periods` has each launch's start and end."""
    delegating = [node for node in nodes if isinstance(node.step, ToolRun) and node.step.delegation is not None]
    taken = set(launchers.values())
    not_begun = [node for node in delegating if not node.merged_into and node not in taken]
    not_begun.sort(key=lambda node: node.step.start)
    not_begun.reverse()
    by_start: list[Node] = []
    by_end: list[Node] = []
    for launch, (start, end) in sorted(periods.items(), key=lambda pair: pair[1][0]):
        if launch in launchers:
            continue
        while not_begun and not_begun[-1].step.start <= start:
            by_start.append(not_begun.pop())
            insort(by_end, by_start[-1], key=_end_of)
        while by_start and by_start[-1] in taken:
            by_start.pop()
        # A tool that waits for its agent ends just after it. One that does not wait began just before it.
        waiting = range(bisect_left(by_end, end, key=_end_of), len(by_end))
        index = next((index for index in waiting if by_end[index].launch != launch), None)
        if index is None:
            latest = next((node for node in reversed(by_start) if node not in taken and node.launch != launch), None)
            if latest is None:
                continue
            index = by_end.index(latest, bisect_left(by_end, latest.step.end, key=_end_of))
        launchers[launch] = by_end.pop(index)
        taken.add(launchers[launch])


def _end_of(node: Node) -> int:
    return node.step.end
