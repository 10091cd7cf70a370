"""A stand-in for OpenAI's Chat Completions that needs no key: it asks for two tools, then reports what they said."""

import json
import time
import uuid
from http.server import BaseHTTPRequestHandler
from typing import Any

PLAN = [("find_train", {"origin": "Basel", "destination": "Milan"}), ("forecast", {"city": "Milan"})]


def reply(messages: list[dict[str, Any]]) -> dict[str, Any]:
    if results := [message["content"] for message in messages if message["role"] == "tool"]:
        return {"role": "assistant", "content": f"Take {results[0]}. Expect {results[-1]}, so pack an umbrella."}
    calls = [
        {"id": f"call_{name}", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        for name, arguments in PLAN
    ]
    return {"role": "assistant", "content": "I will check the trains and the weather.", "tool_calls": calls}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        message = reply(request["messages"])
        read, written = (len(json.dumps(part)) // 4 for part in (request["messages"], message))
        completion = {
            "id": f"chatcmpl-{uuid.uuid4().hex}",
            "object": "chat.completion",
            "created": int(time.time()),
            "model": request["model"],
            "choices": [
                {"index": 0, "message": message, "finish_reason": "tool_calls" if "tool_calls" in message else "stop"}
            ],
            "usage": {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written},
        }
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(completion).encode())

    def log_message(self, *_: object) -> None:
        """The demo's output is the record, so requests are not printed."""
