"""Messages and token counts in the spelling of the GenAI conventions."""

from typing import Any

from vac_shims.json_text import Json, dump


def message(role: str, parts: list[Json]) -> Json:
    return {"role": role, "parts": parts}


def text(content: Any, **notes: Any) -> Json:
    """`notes` are such things as citations, which are kept only where there are some."""
    return {"type": "text", "content": content, **{key: value for key, value in notes.items() if value}}


def reasoning(content: Any, encrypted: Any = None) -> Json:
    return {"type": "reasoning", "content": content, "encrypted": encrypted}


def tool_call(call_id: Any, name: Any, arguments: Any, *, server: bool = False) -> Json:
    return {"type": "server_tool_call" if server else "tool_call", "id": call_id, "name": name, "arguments": arguments}


def tool_result(call_id: Any, response: Any, *, failed: bool = False, server: bool = False) -> Json:
    kind = "server_tool_call_response" if server else "tool_call_response"
    return {"type": kind, "id": call_id, "response": response, "is_error": failed}


def blocks_of(content: Any) -> list[Json]:
    """Every API takes a string as short for one text block."""
    blocks = content if isinstance(content, list) else [content]
    return [one if isinstance(one, dict) else {"type": "text", "text": words(one)} for one in blocks if one is not None]


def words(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else dump(value).decode()


def total(*counts: Any) -> int | None:
    """The sum of the token counts that are known, which some loggers write as "25" or 25.0."""
    digits = [str(count).removesuffix(".0") for count in counts]
    known = [int(count) for count in digits if count.isdecimal() and len(count) < 19]
    return sum(known) if known else None


def usage(input: Any, output: Any, cache_read: Any, cache_write: Any, reasoning: Any) -> Json:
    """`input` includes the cached tokens, and `output` those of reasoning."""
    return {
        "gen_ai.usage.input_tokens": total(input),
        "gen_ai.usage.output_tokens": total(output),
        "gen_ai.usage.cache_read.input_tokens": total(cache_read),
        "gen_ai.usage.cache_creation.input_tokens": total(cache_write),
        "gen_ai.usage.reasoning.output_tokens": total(reasoning),
    }
