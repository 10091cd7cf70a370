"""The attributes that are known to hold neither reasoning nor a tool's input or output.

A redaction keeps these and no others, since any producer can copy content into an attribute that we have never seen.
"""

import re
from typing import Any

_LONGEST_LABEL = 200


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns))


_MEASURES = _any_of(
    r"(gen_ai\.(aggregated_)?usage|llm\.(usage|token_count|cost)|ai\.usage)\.[\w.]+",
    r"gen_ai\.request\.\w+|ai\.settings\.\w+|gen_ai\.\w+\.time_to_first_\w+|ai\.response\.(msTo|avg)\w+",
    r"(input|output|total|cache_\w+)_tokens|cost_usd(_micros)?|operation\.cost|(interaction\.)?duration_ms|ttft_ms",
    r"(event|interaction)\.sequence|attempt|(http\.(response\.)?)?status_code|success|llm\.is_streaming",
)
_LABELS = _any_of(
    r"gen_ai\.(system|(operation|provider|agent|workflow|tool)\.name|(agent|conversation|response|tool\.call)\.id)",
    r"gen_ai\.((request|response)\.model|response\.finish_reasons|tool\.(type|status)|output\.type)",
    r"openinference\.span\.kind|llm\.(system|provider|model_name|finish_reason)|(agent|tool)\.name|graph\.node\.id",
    r"ai\.(operationId|model\.(id|provider)|response\.(id|model|finishReason)|toolCall\.(id|name)|telemetry\.functionId)",
    r"(session|user|enduser|prompt)\.id|event\.(name|timestamp)|(error|exception|span)\.type|http\.(request\.)?method",
    r"model|role|request_id|stop_reason|tool_name|tool_use_id|agent_id|query_source|permission_mode|error_type|success",
)
_TOOL_DEFINITIONS = _any_of(
    r"gen_ai\.(tool\.(definitions|description|json_schema)|agent\.tools)|tool\.description|ai\.prompt\.tools",
    r"llm\.(tools\.\d+\.tool\.json_schema|request\.functions\.\d+\.(name|description|parameters))",
)
_TOOL_IO = _any_of(
    r"gen_ai\.tool\.call\.(arguments|result)|ai\.toolCall\.(args|result)|retrieval\.documents\.[\w.]+",
    r"tool_(input|parameters)|(full|bash)_command|file_path|url\.\w+|server\.(address|port)",
)
_COMMAND_LINE = _any_of(r"process\.command(_line|_args)?")


def is_harmless(key: str, value: Any) -> bool:
    if isinstance(value, int | float) and _MEASURES.fullmatch(key):
        return True
    if _LABELS.fullmatch(key):
        return all(map(_is_label, value)) if isinstance(value, list) else _is_label(value)
    return _TOOL_DEFINITIONS.fullmatch(key) is not None


def is_tool_io(key: str) -> bool:
    """Whether the attribute is known to be a tool's input or output, and therefore no reasoning."""
    return _TOOL_IO.fullmatch(key) is not None


def is_command_line(key: str) -> bool:
    """The command line of a program that a tool started is that tool's input."""
    return _COMMAND_LINE.fullmatch(key) is not None


def _is_label(value: Any) -> bool:
    return isinstance(value, int) or (isinstance(value, str) and len(value) <= _LONGEST_LABEL and value.isprintable())
