"""A minimal MCP client and server for either side of `jsrepl mcp`. They use no SDK, so that they add little time.

As a script this is the server: `mcp_peers.py [--tools COUNT] [--payments LOG]`.
"""

import argparse
import itertools
import json
import os
import random
import sys
import time
from pathlib import Path
from typing import IO, Any

PROTOCOL_VERSION = "2025-11-25"
WORDS = ["".join(random.Random(n).choices("abcdefghiklmnoprstu", k=7)) for n in range(3000)]


def create_description(index: int) -> str:
    return " ".join(random.Random(index).choices(WORDS, k=20))


def create_tool_name(index: int) -> str:
    return f"group{index % 20}_tool{index}"


def write_config(directory: Path, *server_arguments: str) -> str:
    """Writes a config file in which this script is the server `s`, and returns its path."""
    path = directory / "mcp.json"
    server = {"command": sys.executable, "args": [__file__, *server_arguments]}
    path.write_text(json.dumps({"mcpServers": {"s": server}}))
    return str(path)


class JsonRpcClient:
    """Sends one request at a time, and accepts every elicitation. Raises EOFError if the server has exited."""

    def __init__(self, requests: IO[bytes], replies: IO[bytes]) -> None:
        self._requests, self._replies, self._ids = requests, replies, itertools.count()

    def _send(self, **message: object) -> None:
        self._requests.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self._requests.flush()

    def send_request(self, method: str, **params: object) -> Any:
        self._send(id=next(self._ids), method=method, params=params)
        while (line := self._replies.readline()).endswith(b"\n"):
            message = json.loads(line)
            if "error" in message:
                raise RuntimeError(f"{method} failed: {message['error']}")
            if "result" in message:
                return message["result"]
            if message["method"] == "elicitation/create":
                self._send(id=message["id"], result={"action": "accept", "content": {}})
        raise EOFError

    def initialize(self) -> None:
        self.send_request(
            "initialize",
            protocolVersion=PROTOCOL_VERSION,
            capabilities={"elicitation": {"form": {}}},
            clientInfo={"name": "benchmark", "version": "1"},
        )
        self._send(method="notifications/initialized")

    def run_cell(self, code: str, reuse_calls: bool | None = None) -> str:
        arguments = {"code": code} if reuse_calls is None else {"code": code, "reuse_calls": reuse_calls}
        return self.send_request("tools/call", name="js_eval", arguments=arguments)["content"][0]["text"]


def serve() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tools", type=int, default=0, help="how many tools to offer that return `order_id`")
    parser.add_argument("--payments", type=Path, help="the file to which the tool `pay` appends its arguments")
    options = parser.parse_args()
    schema = {"type": "object", "properties": {"order_id": {"type": "integer"}, "note": {"type": "string"}}}
    tools = [
        {"name": create_tool_name(index), "description": create_description(index), "inputSchema": schema}
        for index in range(options.tools)
    ]
    if options.payments:
        tools.append({"name": "pay", "description": "Pays.", "inputSchema": {"type": "object"}})

    def call_tool(name: str, arguments: dict[str, Any]) -> int:
        if name != "pay":
            return arguments["order_id"]
        with options.payments.open("a") as log:
            log.write(json.dumps({"pid": os.getpid(), **arguments}) + "\n")
        time.sleep(0.002)
        return 1

    for request in map(json.loads, sys.stdin):
        match request:
            case {"method": "initialize"}:
                info = {"name": "benchmark", "version": "1"}
                result = {"protocolVersion": PROTOCOL_VERSION, "capabilities": {"tools": {}}, "serverInfo": info}
                response = {"result": result}
            case {"method": "tools/list"}:
                response = {"result": {"tools": tools}}
            case {"method": "tools/call", "params": {"name": name, "arguments": arguments}}:
                response = {"result": {"content": [{"type": "text", "text": str(call_tool(name, arguments))}]}}
            case {"id": _}:
                response = {"error": {"code": -32601, "message": "Method not found"}}
            case _:
                continue
        try:
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **response}), flush=True)
        except BrokenPipeError:  # The soak killed the gateway.
            os._exit(0)


if __name__ == "__main__":
    serve()
