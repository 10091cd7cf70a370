"""Find the sub-agents that no tool span is above, because the tool has no span or the program died within it.

Such a sub-agent is known by its task: its first prompt is an argument of the tool call before it.
"""

from mapping.items import Span
from mapping.json_values import as_object
from mapping.model.message_parts import Prompt, SystemPrompt, ToolRequest
from mapping.model.steps import ModelCall
from mapping.session.tree import Node

Branch = Node | tuple[str, str]
"""The top of a subtree: a node, or the trace id and span id of a parent that never arrived."""

# A framework may wrap a task in words of its own. A shorter argument could occur in a prompt by chance.
_MIN_WRAPPED_TASK_LENGTH = 20


def missing_parent(node: Node) -> Branch | None:
    """Return the ids of the span's parent, if that parent should have arrived and did not."""
    item = node.step.item
    if node.parent or not isinstance(item, Span):
        return None
    if item.remote_parent or not item.parent_id:
        return None
    return item.trace_id, item.parent_id


def find_tasks(calls: list[Node]) -> dict[Branch, str]:
    """Return the branches in which a sub-agent works on a task, each with the task's prompt."""
    first_prompts = _first_prompts(calls)
    if len(set(first_prompts.values())) < 2:
        return {}
    last_call_with_prompt = {(node.step.item.trace_id, prompt): node for node, prompt in first_prompts.items()}
    latest_main_calls: dict[str, Node] = {}
    delegating_calls: dict[tuple[str, str], Node] = {}
    tasks: dict[Branch, str] = {}
    for node, prompt in first_prompts.items():
        trace_id = node.step.item.trace_id
        task_key = (trace_id, prompt)
        caller = latest_main_calls.get(trace_id)
        if caller and task_key not in delegating_calls and _passes_task(caller.call, node.call, prompt):
            # After a handoff, the caller never speaks again. Nor does it if the program died, but that leaves orphans.
            caller_resumes = last_call_with_prompt[trace_id, first_prompts[caller]] is not caller
            is_orphan = not isinstance(_path_to_root(node)[-1], Node)
            if caller_resumes or is_orphan:
                delegating_calls[task_key] = caller
        if task_key in delegating_calls:
            branch = _own_branch(node, delegating_calls[task_key])
            tasks[branch] = prompt
        else:
            latest_main_calls[trace_id] = node
    return tasks


def _first_prompts(calls: list[Node]) -> dict[Node, str]:
    """Return the first prompt of each call that has one and is within no tool run."""
    prompts = {}
    for node in calls:
        if node.enclosing_tool is None and (prompt := _first_prompt(node.call)):
            prompts[node] = prompt
    return prompts


def _first_prompt(call: ModelCall) -> str | None:
    for part in call.inputs:
        if type(part) is Prompt:
            return part.text.strip()
    return None


def _passes_task(caller: ModelCall, callee: ModelCall, prompt: str) -> bool:
    """Tell whether the callee starts afresh, from a prompt that the caller wrote as a tool's argument."""
    has_history = any(type(part) not in (SystemPrompt, Prompt) for part in callee.inputs)
    if has_history:
        return False
    requests = [part for part in caller.outputs if isinstance(part, ToolRequest)]
    arguments = [value for request in requests for value in as_object(request.arguments).values()]
    if not any(isinstance(argument, str) and _is_task_in(argument.strip(), prompt) for argument in arguments):
        return False
    caller_had_same_prompt = any(isinstance(part, Prompt) and part.text.strip() == prompt for part in caller.inputs)
    return not caller_had_same_prompt


def _is_task_in(argument: str, prompt: str) -> bool:
    return argument == prompt or (len(argument) >= _MIN_WRAPPED_TASK_LENGTH and argument in prompt)


def _own_branch(node: Node, caller: Node) -> Branch:
    """Return the highest branch that holds the node and not the caller, or the node itself if there is none."""
    shared = set(_path_to_root(caller))
    unshared = [branch for branch in _path_to_root(node) if branch not in shared]
    return unshared[-1] if unshared else node


def _path_to_root(node: Node) -> list[Branch]:
    """Return the node and its ancestors, ending with the missing parent of the highest if it has one."""
    path: list[Branch] = [node]
    while node.parent:
        node = node.parent
        path.append(node)
    missing = missing_parent(node)
    if missing:
        path.append(missing)
    return path
