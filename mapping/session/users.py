"""Work out who the users are, and whom each step served."""

from operator import attrgetter

from msgspec.structs import asdict, astuple

from mapping.items import Resource
from mapping.model.context import User
from mapping.model.dialects import Dialects
from mapping.model.session import Entry
from mapping.model.steps import Exchange
from mapping.session.tree import Node

_ANONYMOUS = User()


def identify_users(nodes: list[Node], dialects: Dialects) -> User:
    """Return the user who is named nearest the root. If steps serve several users, set each node's `user`."""
    trusted = sorted([node for node in nodes if node.from_first_sender], key=attrgetter("depth"))
    stated = {node: user for node in trusted if (user := dialects.user_in(node.step.item.attributes))}
    resources = dict.fromkeys([node.step.item.origin.resource for node in trusted])
    by_resource = {resource: user for resource in resources if (user := dialects.user_in(resource.attributes))}
    if not (stated or by_resource):
        return _ANONYMOUS
    people = _join_identities([*stated.values(), *by_resource.values()])
    if len(set(people.values())) > 1:
        _set_users(
            nodes,
            {node: people[user] for node, user in stated.items()},
            {resource: people[user] for resource, user in by_resource.items()},
        )
    return next(iter(people.values()))


def users_in_dialog(entries: list[Entry], main_user: User) -> list[User]:
    """Return the users who said or saw something, in order of appearance. If nobody did, that is the main user."""
    users = dict.fromkeys(entry.user for entry in entries if entry.user and entry.dialog_texts)
    return list(users) or [main_user]


def _join_identities(identities: list[User]) -> dict[User, User]:
    """Map each identity to all that is known of its person.

    One span may give an id, and another an email address. They are one person if they share a value, or if there is
    nobody else whom they could be, and never if they disagree.
    """
    people: list[dict[str, str]] = []
    by_value: dict[tuple[str, str], dict[str, str]] = {}
    person_of: dict[User, dict[str, str]] = {}
    distinct = dict.fromkeys(identities)
    is_one_person = all(len(set(values) - {None}) <= 1 for values in zip(*map(astuple, distinct), strict=True))
    for identity in distinct:
        fields = {field: value for field, value in asdict(identity).items() if value}
        candidates = people if is_one_person else [by_value[pair] for pair in fields.items() if pair in by_value]
        person = next((known for known in candidates if _is_same_person(known, fields)), None)
        if person is None:
            person = {}
            people.append(person)
        for field, value in fields.items():
            person.setdefault(field, value)
            by_value.setdefault((field, value), person)
        person_of[identity] = person
    return {identity: User(**person) for identity, person in person_of.items()}


def _is_same_person(known: dict[str, str], stated: dict[str, str]) -> bool:
    if "id" in known and "id" in stated:
        return known["id"] == stated["id"]
    return all(known.get(field, value) == value for field, value in stated.items())


def _set_users(nodes: list[Node], stated: dict[Node, User], by_resource: dict[Resource, User]) -> None:
    """Give each node the user of the highest span above it that names one.

    A service further down may have another id for the same person. But a span whose calls name several users is a
    worker that serves them all, and there the nearest name counts.
    """
    highest: dict[Node | None, Node] = {}
    nearest: dict[Node | None, User] = {}
    users_below: dict[Node, set[User]] = {}
    for node in nodes:
        user = stated.get(node) or nearest.get(node.parent)
        if user:
            nearest[node] = user
            highest[node] = highest.get(node.parent, node)
            if isinstance(node.step, Exchange):
                users_below.setdefault(highest[node], set()).add(user)

    users_by_trace: dict[str, set[User]] = {}
    for node in nodes:
        top = highest.get(node)
        if top:
            serves_several = len(users_below.get(top, ())) > 1
            node.user = nearest[node] if serves_several else stated[top]
            users_by_trace.setdefault(node.step.item.trace_id, set()).add(node.user)
    for node in nodes:
        if node.user is None:
            item = node.step.item
            in_trace = users_by_trace.get(item.trace_id, set()) if item.trace_id else set()
            only_user = next(iter(in_trace)) if len(in_trace) == 1 else None
            node.user = only_user or by_resource.get(item.origin.resource, _ANONYMOUS)
