"""Write a session as Verifiable Agent Conversations records (draft-birkholz-verifiable-agent-conversations)."""

from functools import cache

import msgspec

from mapping.items import Gap, SourceFile
from mapping.json_values import Json, dump, parse
from mapping.model.context import Environment
from mapping.model.session import UNKNOWN, Agent, Entry, Session
from mapping.record.options import Lineage, RecordOptions
from mapping.record.write.bodies import config_hash, timestamp, without_nulls
from mapping.record.write.entries import write_entry
from mapping.session.ids import name_based_id
from mapping.version import VERSION


def write_records(session: Session, groups: list[list[Entry]], options: RecordOptions, lineage: Lineage) -> list[Json]:
    """Write one VAC record for each group of entries."""
    cited_files = dict.fromkeys(file for resource in session.resources for file in resource.files)
    file_indices = {file: index for index, file in enumerate(cited_files)}
    all_gaps = gaps_of(session, lineage)
    # The first record lists every gap. One of each kind in the others warns their readers, and keeps the size linear.
    one_gap_of_each_kind = list({gap.kind: gap for gap in all_gaps}.values())
    header = _session_header(session)
    provenance = _provenance(session, list(cited_files), options)
    has_several_senders = len(session.senders) > 1
    records = []
    for number, entries in enumerate(groups):
        gaps = all_gaps if number == 0 else one_gap_of_each_kind
        written_session = dict(header)
        if gaps:
            written_session["gaps"] = [_gap(gap, file_indices) for gap in gaps]
        written_session["entries"] = [write_entry(entry, file_indices, has_several_senders) for entry in entries]
        records.append(
            {
                "version": "3.0.0-draft",
                "id": name_based_id(session.namespace, f"record {number}"),
                "recording-agent": {"name": "vac-receiver", "version": VERSION},
                "provenance": provenance,
                "session": written_session,
            }
        )
    return records


def gaps_of(session: Session, lineage: Lineage) -> list[Gap]:
    """Return every gap that the session's record declares."""
    if lineage.continues:
        return [*session.gaps, Gap("continues", {"uuid": lineage.continues})]
    return session.gaps


@cache
def _hash_of(options: RecordOptions) -> str:
    return config_hash(parse(dump(options)))


def _provenance(session: Session, files: list[SourceFile], options: RecordOptions) -> Json:
    provenance: Json = {"config": options, "config-sha256": _hash_of(options)}
    if files:
        asserted = {} if session.files_seen else {"asserted": True}
        provenance["files"] = [msgspec.structs.asdict(file) | asserted for file in files]
    if session.senders:
        provenance["senders"] = session.senders
    if session.team:
        provenance["team"] = session.team
    return provenance


def _session_header(session: Session) -> Json:
    lead = session.agents[0]
    meta: Json = {"model-id": lead.model or UNKNOWN, "model-provider": lead.provider or UNKNOWN}
    models = dict.fromkeys(entry.model for entry in session.entries if entry.model)
    if len(models) > 1:
        meta["models"] = list(models)
    if lead.resource.cli:
        meta |= without_nulls({"cli-name": lead.resource.service, "cli-version": lead.resource.version})
    distinct_resources = {dump(resource.attributes): resource.attributes for resource in session.resources}
    return without_nulls(
        {
            "session-id": session.id,
            "session-start": timestamp(session.start),
            "session-end": timestamp(session.end),
            "agent-meta": meta,
            "environment": _environment(lead.environment),
            "agents": [_agent(agent) for agent in session.agents],
            "resources": list(distinct_resources.values()),
        }
    )


def _environment(environment: Environment) -> Json | None:
    if environment.cwd is None:
        return None
    vcs = without_nulls({"branch": environment.branch, "revision": environment.commit})
    fields = {"vcs": {"type": "git", **vcs} if vcs else None, "host": environment.host, "os": environment.os}
    return {"working-dir": environment.cwd, **without_nulls(fields)}


def _agent(agent: Agent) -> Json:
    return without_nulls(
        {
            "agent-id": agent.id,
            "name": agent.name or agent.model or UNKNOWN,
            "model-id": agent.model or UNKNOWN,
            "provider": agent.provider or UNKNOWN,
            "parent-agent-id": agent.parent.id if agent.parent else None,
            "environment": _environment(agent.environment),
        }
    )


def _gap(gap: Gap, file_indices: dict[SourceFile, int]) -> Json:
    written = {"kind": gap.kind, **gap.details}
    if gap.file:
        written["file"] = file_indices[gap.file]
    return written
