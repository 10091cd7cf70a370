"""Work out who the agents are, and which agent set each to work."""

from mapping.model.dialects import Dialects
from mapping.model.session import UNKNOWN, Agent, Entry
from mapping.model.steps import AgentRun, ModelCall, Step
from mapping.session.tree import Node, ThreadKey


class AgentRegistry:
    """The agents of a session. An agent is known by its launch, else by its name, else by its model."""

    def __init__(self, nodes: list[Node], launchers: dict[str, Node], dialects: Dialects) -> None:
        self._nodes = nodes
        self._launchers = launchers
        self._dialects = dialects
        self._agents: dict[str, Agent] = {}
        self._with_final_model: set[Agent] = set()
        """The agents that have made a model call of their own. The first such call decides an agent's model."""
        self._last_callers: dict[tuple[str, ThreadKey], Agent | None] = {}
        """By trace id and thread, the agent that would be the parent of a new agent there."""
        self._answering_models = _answering_models(nodes)

    def agent_of(self, node: Node) -> Agent | None:
        """Return the step's agent, registering it if it is new. Return None if the step shows no agent or model."""
        step = node.first_call or node.step
        agent_id = self._agent_id(node, step)
        if agent_id is None:
            return None
        agent = self._agents.get(agent_id) or self._register(agent_id, node)
        if agent.name is None:
            agent.name = node.agent_name or step.agent_name
        if step.model and agent not in self._with_final_model:
            agent.model = step.model
            agent.provider = step.provider or agent.provider
            if isinstance(step, ModelCall) and not step.side_call:
                agent.model = self._answering_models.get(step.model, step.model)
                self._with_final_model.add(agent)
        agent.provider = agent.provider or step.provider
        return agent

    def _agent_id(self, node: Node, step: Step) -> str | None:
        """Return the id of the node's agent. `step` is the node's first model call, or else its own step."""
        if node.launch:
            return f"launch:{node.launch}"
        if node.agent_name:
            return f"agent:{node.agent_name}"
        if _is_workflow(node):
            return None
        if step.agent_name:
            return f"agent:{step.agent_name}"
        if not step.model:
            return None
        is_answering_model = isinstance(step, ModelCall) and step.model != step.requested_model
        model = step.model if is_answering_model else self._answering_models.get(step.model, step.model)
        return f"model:{model}"

    def set_last_caller(self, node: Node, agent: Agent | None) -> None:
        """Note the agent whose tool call or handoff is the latest output in the node's thread, or None for a reply."""
        self._last_callers[node.step.item.trace_id, node.thread] = agent

    def _register(self, agent_id: str, node: Node) -> Agent:
        agent = self._new_agent(agent_id, node.step)
        self._agents[agent_id] = agent
        # A new model in the user's thread is the same agent gone over to another model, and no sub-agent.
        is_change_of_model = agent_id.startswith("model:") and node.thread is None
        if not is_change_of_model:
            agent.parent = self._find_parent(node)
        return agent

    def _find_parent(self, node: Node) -> Agent | None:
        """Return the agent that launched the node's agent, else the nearest one above, else the one that handed off."""
        launcher = self._launchers.get(node.launch) if node.launch else None
        launching_agent = _agent_of_entry(launcher)
        if launching_agent:
            return launching_agent
        agent_run = node.enclosing_agent
        while agent_run and _is_workflow(agent_run):
            agent_run = agent_run.enclosing_agent
        tool_run = None if launcher else node.enclosing_tool
        runs_above = [run for run in (tool_run, agent_run) if run and _agent_of_entry(run)]
        if runs_above:
            nearest = max(runs_above, key=lambda run: run.depth)
            return _agent_of_entry(nearest)
        trace_id = node.step.item.trace_id
        return self._last_callers.get((trace_id, node.thread)) or self._last_callers.get((trace_id, None))

    def finish(self, entries: list[Entry]) -> list[Agent]:
        """Give every entry an agent. Return the agents, of which there is at least one, in order of appearance."""
        with_entries = [entry.agent for entry in entries if entry.agent]
        agents = list(dict.fromkeys([*with_entries, *self._agents.values()]))
        if not agents:
            step = next((node.step for node in self._nodes if node.step.provider), self._nodes[0].step)
            agents.append(self._new_agent(f"model:{UNKNOWN}", step))
        for entry in entries:
            if entry.agent is None:
                inherited = entry.parent.agent if entry.parent else None
                entry.agent = inherited or agents[0]
        return agents

    def _new_agent(self, agent_id: str, step: Step) -> Agent:
        resource = step.item.origin.resource
        environment = self._dialects.environment_in(step.item.attributes, resource.attributes)
        return Agent(agent_id, environment, resource, provider=step.provider)


def _answering_models(nodes: list[Node]) -> dict[str, str | None]:
    """Map each requested model to the one that answered, where their names differ.

    A call that fails has only the name that it asked for, and is still the same agent's.
    """
    models = {}
    for node in nodes:
        step = node.step
        if type(step) is ModelCall and step.requested_model and step.requested_model != step.model:
            models[step.requested_model] = step.model
    return models


def _is_workflow(node: Node) -> bool:
    return isinstance(node.step, AgentRun) and node.step.workflow


def _agent_of_entry(node: Node | None) -> Agent | None:
    return node.entry.agent if node and node.entry else None
