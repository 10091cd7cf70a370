"""Link steps to their parents, and put them in the order in which they began."""

from operator import attrgetter

from msgspec import Struct

from mapping.items import Gap, Item, Log, Span
from mapping.model.claims import Statement
from mapping.model.context import User
from mapping.model.session import Entry
from mapping.model.steps import ModelCall, Step, ToolRun, Usage


class Node(Struct, eq=False):
    """A step in the tree, with what each stage of reconstruction has found out about it."""

    step: Step
    position: int
    """What nodes are sorted by: the step's order or start time, but never less than the parent's position."""
    parent: "Node | None" = None
    depth: int = 0
    from_first_sender: bool = True
    """Whether it is from the sender that its trace belongs to. No other may name the session or the user."""

    # Set by users.py.
    user: User | None = None
    """The user whom the step served. None in a session that has only one."""

    # Set by deduplicate.py, merging.py and fragments.py.
    merged_into: "Node | None" = None
    """Another report of the same call or run, which stands for this one."""
    is_wrapper: bool = False
    """Whether this is a model call that only sums up the calls below it."""

    # Set by placement.py.
    enclosing_tool: "Node | None" = None
    """The nearest tool run above."""
    enclosing_agent: "Node | None" = None
    """The nearest agent run above."""
    first_call: ModelCall | None = None
    """For an agent run, the first model call that the agent itself made."""
    agent_name: str | None = None
    """The name of the agent at work, from this step or from one above."""
    launch: str | None = None
    """The id of the sub-agent launch that this is part of, from this step or from one above."""
    thread: "ThreadKey" = None
    has_prompt_below: bool = False
    """For an agent run, whether a step below it, in its thread, holds a prompt."""
    has_output_below: bool = False
    """For an agent run, whether a step below it, in its thread, holds output."""
    stated_usage: Usage | None = None
    """For an agent run, its usage as it stated it, though the steps below may be the ones that count it."""

    # Set by statements.py.
    stated_run: "StatedRun | None" = None
    """The outermost run, this step or one above, that states what the user said."""
    is_aside: bool = False
    """For an agent run, whether the user neither prompted nor saw it."""

    # Set while the entries are written.
    entry: Entry | None = None
    """The entry that stands for this step and carries its span."""
    content_in_entries: bool = False
    """Whether the entries hold all of the step's content, so that its span need not."""

    @property
    def call(self) -> ModelCall:
        """The step, for a node that is known to be a model call."""
        assert isinstance(self.step, ModelCall)
        return self.step

    @property
    def tool_run(self) -> ToolRun:
        """The step, for a node that is known to be a tool run."""
        assert isinstance(self.step, ToolRun)
        return self.step

    @property
    def primary(self) -> "Node":
        """The node that stands for this one after merging, which may be itself."""
        node = self
        while node.merged_into:
            node = node.merged_into
        return node


class StatedRun(Struct, eq=False):
    """A run that states its user's prompt, and how the steps within it bear that out."""

    node: Node
    statement: Statement
    prompts: frozenset[str]
    """The newest prompts of its input, stripped."""
    below: list[Node] = []
    """The steps within it that are in the user's thread."""
    prompt_is_in_calls: bool = False
    """Whether a model call was given a stated prompt, as it is or within a template."""
    has_exact_prompt: bool = False
    """Whether a model call was given one as it is."""
    prompt_is_in_dialog: bool = False
    """Set while the entries are written."""


ThreadKey = Node | str | None
"""Names a thread by the node, launch or task that opened it. None is the user's own thread."""

_Children = dict[Node | None, list[Node]]
"""Each node's children, the latest first. The roots are under None."""


def item_key(item: Item) -> str:
    """Return a key for a span or log record that stays the same when more telemetry arrives."""
    return item.digest if type(item) is Log else item.span_id


def distinct_model_calls(nodes: list[Node]) -> list[Node]:
    """Return the model calls that are neither merged into another nor a wrapper of others."""
    return [node for node in nodes if type(node.step) is ModelCall and not (node.merged_into or node.is_wrapper)]


def build_tree(steps: list[Step]) -> tuple[list[Node], list[Gap]]:
    """Return the steps as nodes, each parent before its children, and the gaps where spans are missing."""
    nodes = [Node(step, step.start if step.order is None else step.order) for step in steps]
    nodes.sort(key=_sort_key)
    gaps = _link_parents(nodes)
    ordered = _depth_first(nodes)
    # The sort is stable, so nodes with one position stay in depth-first order.
    ordered.sort(key=attrgetter("position"))
    return ordered, gaps


def _sort_key(node: Node) -> tuple[int, int, int, str, str]:
    # The ids break ties, so that the order does not depend on the order of arrival.
    step = node.step
    return node.position, step.sequence, step.end, step.item.trace_id, item_key(step.item)


def _link_parents(nodes: list[Node]) -> list[Gap]:
    """Set each node's parent. Return a gap for each trace with no root, and for each parent that never arrived."""
    spans = {
        (node.step.item.trace_id, node.step.item.span_id): node for node in nodes if isinstance(node.step.item, Span)
    }
    traces_with_root: set[str] = set()
    absent_parents: set[tuple[str, str]] = set()
    remote_parents: set[tuple[str, str]] = set()
    for node in nodes:
        item = node.step.item
        # A log record's parent is the span in which it was written.
        parent_id = item.parent_id if isinstance(item, Span) else item.span_id
        parent_key = (item.trace_id, parent_id)
        node.parent = spans.get(parent_key)
        if node.parent:
            continue
        is_root = isinstance(item, Span) and (item.remote_parent or not parent_id)
        if is_root:
            traces_with_root.add(item.trace_id)
            remote_parents.add(parent_key)
        elif parent_id and item.trace_id:
            absent_parents.add(parent_key)

    traces = {node.step.item.trace_id for node in nodes} - {""}
    gaps = [Gap("no-root", {"trace-id": trace_id}) for trace_id in sorted(traces - traces_with_root)]
    for trace_id, span_id in sorted(absent_parents - remote_parents):
        gaps.append(Gap("missing-parent", {"trace-id": trace_id, "span-id": span_id}))
    return gaps


def _depth_first(nodes: list[Node]) -> list[Node]:
    """Return the nodes in depth-first order, cutting any cycle of parents."""
    unvisited: _Children = {}
    for node in reversed(nodes):
        unvisited.setdefault(node.parent, []).append(node)
    ordered = _descend(unvisited.pop(None, []), unvisited)
    if unvisited:
        # Whatever no root leads to is in a cycle, or below one.
        for node in nodes:
            if node.parent in unvisited:
                root = _cut_cycle(node, unvisited)
                ordered += _descend([root], unvisited)
    return ordered


def _descend(stack: list[Node], unvisited: _Children) -> list[Node]:
    """Visit the nodes on the stack and all below them, setting the depth and position of each."""
    visited = []
    while stack:
        node = stack.pop()
        if node.parent:
            node.depth = node.parent.depth + 1
            # Where clocks disagree, a child seems to begin before its parent.
            node.position = max(node.position, node.parent.position)
        visited.append(node)
        stack += unvisited.pop(node, ())
    return visited


def _cut_cycle(node: Node, children: _Children) -> Node:
    """Make a root of one span in the cycle above `node`, and return it."""
    seen = set()
    while node not in seen and node.parent:
        seen.add(node)
        node = node.parent
    children[node.parent].remove(node)
    node.parent = None
    return node
