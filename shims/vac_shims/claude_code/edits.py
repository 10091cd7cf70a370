"""What a result line says of the file that Write, Edit, MultiEdit or NotebookEdit changed."""

import base64
import hashlib

import msgspec

from vac_shims.json_text import Json, as_list, as_object, as_text

EDITING_TOOLS = frozenset({"Write", "Edit", "MultiEdit", "NotebookEdit"})


class _Hunk(msgspec.Struct, rename="camel", gc=False):
    old_start: int
    old_lines: int
    new_start: int
    new_lines: int
    lines: list[str]


def file_change(tool: str, arguments: Json, line: Json) -> Json:
    """A value for `vac.file_change`. A sub-agent's lines have no `toolUseResult`, so less is known of its edits."""
    result = as_object(line.get("toolUseResult"))
    path = as_text(result.get("filePath") or arguments.get("file_path"))
    hunks = _hunks(result)
    if tool == "Write":
        content = result.get("content", arguments.get("content"))
        operation = result.get("type") or line.get("toolResultWriteKind")
    elif tool == "NotebookEdit":
        content, operation = result.get("updated_file") or None, "update"
    else:
        content = _edited(result, hunks)
        edits = as_list(arguments.get("edits")) or [arguments]
        creates = as_object(edits[0]).get("old_string") == "" and not _original(result)
        operation = "create" if creates else "update"
    if operation == "create" and not hunks and isinstance(content, str) and content:
        hunks = [_creation(content)]
    change = {
        "operation": operation if operation in ("create", "update") else None,
        "line_range": _line_range(hunks),
        "diff_text": _diff("/dev/null" if operation == "create" else path, path, hunks),
        "content_hash": _sha512(content) if isinstance(content, str) else None,
    }
    return {key: value for key, value in change.items() if value}


def _hunks(result: Json) -> list[_Hunk]:
    try:
        return msgspec.convert(result.get("structuredPatch") or [], list[_Hunk])
    except msgspec.ValidationError:
        return []


def _original(result: Json) -> str | None:
    original = result.get("originalFile", result.get("originalFileContents"))
    return original if isinstance(original, str) else None


def _edited(result: Json, hunks: list[_Hunk]) -> str | None:
    """The file after its edits, if the transcript holds the original and the outcome agrees with the stated patch."""
    original = _original(result)
    if original is None:
        return None
    content = original
    single = {"old_string": result.get("oldString"), "new_string": result.get("newString")}
    for edit in map(as_object, as_list(result.get("edits")) or [single | {"replace_all": result.get("replaceAll")}]):
        old, new = edit.get("old_string"), edit.get("new_string")
        if not (isinstance(old, str) and isinstance(new, str) and old in content) or (content and not old):
            return None
        if not new and not old.endswith("\n") and old + "\n" in content and _lines_gained(hunks) != -old.count("\n"):
            # Claude Code takes the line break away with text that is deleted up to the end of its line.
            old += "\n"
        content = content.replace(old, new, -1 if edit.get("replace_all") else 1)
    agrees = not hunks or _line_count(content) - _line_count(original) == _lines_gained(hunks)
    return content if agrees else None


def _line_count(text: str) -> int:
    return text.count("\n") + (text[-1:] not in ("\n", ""))


def _lines_gained(hunks: list[_Hunk]) -> int:
    return sum(hunk.new_lines - hunk.old_lines for hunk in hunks)


def _creation(content: str) -> _Hunk:
    lines = ["+" + line for line in content.removesuffix("\n").split("\n")]
    return _Hunk(0, 0, 1, len(lines), lines if content.endswith("\n") else [*lines, "\\ No newline at end of file"])


def _line_range(hunks: list[_Hunk]) -> tuple[int, int] | None:
    """The first and last changed line, numbered as in the new file. A removed line counts as the one after it."""
    changed = []
    for hunk in hunks:
        number, last = hunk.new_start, hunk.new_start + hunk.new_lines - 1
        for line in hunk.lines:
            if line.startswith(("+", "-")):
                changed.append(max(1, min(number, last)))
            number += not line.startswith(("-", "\\"))
    return (min(changed), max(changed)) if changed else None


def _diff(before: str, after: str, hunks: list[_Hunk]) -> str | None:
    lines = [f"--- {before}", f"+++ {after}"]
    for hunk in hunks:
        lines += [f"@@ -{hunk.old_start},{hunk.old_lines} +{hunk.new_start},{hunk.new_lines} @@", *hunk.lines]
    return "\n".join(lines) + "\n" if hunks else None


def _sha512(content: str) -> str:
    return "sha512-" + base64.urlsafe_b64encode(hashlib.sha512(content.encode()).digest()).decode().rstrip("=")
