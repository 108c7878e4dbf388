"""An MCP server of the 2025 protocol without an SDK, so that it starts fast and can send what an SDK would refuse.

Its argument is a JSON object of settings. Each call of a tool is appended to the file `log`.
"""

import json
import os
import sys
import time

READ_ONLY = {"annotations": {"readOnlyHint": True}}


class RawServer:
    """`exchange` sends a message to the client, and returns the response if it is a request."""

    def __init__(self, settings, exchange=None):
        self.settings, self.exchange = settings, exchange
        self.tools = [define_tool(tool) for tool in settings.get("tools", [])]
        self.roots = None

    def respond(self, message):
        handler = getattr(self, f"handle_{message['method'].replace('/', '_')}", None)
        unknown = {"error": {"code": -32601, "message": "Method not found"}}
        outcome = handler(message.get("params") or {}) if handler else unknown
        if "id" in message:
            return {"jsonrpc": "2.0", "id": message["id"], **(outcome if "error" in outcome else {"result": outcome})}
        return None

    def handle_ping(self, params):
        return {}

    def handle_initialize(self, params):
        while not os.path.exists(self.settings.get("wait_for", ".")):
            time.sleep(0.01)
        self.client_capabilities = params["capabilities"]
        return {
            "protocolVersion": "2025-11-25",
            "capabilities": {"tools": {"listChanged": True}, "prompts": {}, "resources": {}, "completions": {}},
            "serverInfo": {"name": "raw", "version": "1"},
            "instructions": self.settings.get("instructions", ""),
        }

    def handle_notifications_roots_list_changed(self, params):
        self.roots = self.exchange({"id": "roots", "method": "roots/list"}).get("result")

    def handle_tools_list(self, params):
        if pages := self.settings.get("pages"):
            if page := pages.get(params.get("cursor", "first")):
                return {"tools": [define_tool(page[0])], "nextCursor": page[1]}
            return {"error": {"code": -32602, "message": "Invalid cursor"}}
        return {"tools": self.tools}

    def handle_tools_call(self, params):
        """Returns the tool's name, unless an argument selects another behaviour."""
        arguments, value = params.get("arguments", {}), params["name"]
        if log := self.settings.get("log"):
            with open(log, "a") as file:
                print(value, file=file)
        for message in arguments.get("send", []):
            if message["method"] == "notifications/progress":
                message["params"]["progressToken"] = params["_meta"]["progressToken"]
            value = json.dumps(self.exchange(message))
        if "add" in arguments:
            self.tools.append(define_tool(arguments["add"]))
            self.exchange({"method": "notifications/tools/list_changed"})
        time.sleep(arguments.get("sleep", 0))
        if arguments.get("crash"):
            os._exit(1)
        if "attribute" in arguments:
            value = json.dumps({"roots": self.roots, "pid": os.getpid()}[arguments["attribute"]])
        result = self.settings.get("results", {}).get(value)
        return result or arguments.get("result") or {"content": [{"type": "text", "text": value}]}

    def handle_prompts_list(self, params):
        return {"prompts": [{"name": "review", "arguments": [{"name": "topic"}]}]}

    def handle_prompts_get(self, params):
        text = f"{params['name']} {params['arguments']['topic']}"
        return {"messages": [{"role": "user", "content": {"type": "text", "text": text}}]}

    def handle_completion_complete(self, params):
        return {"completion": {"values": [f"{params['ref']['name']} {params['argument']['value']}"]}}

    def handle_resources_list(self, params):
        return {"resources": [{"uri": uri, "name": uri} for uri in self.settings.get("resources", [])]}

    def handle_resources_templates_list(self, params):
        return {"resourceTemplates": [{"uriTemplate": uri, "name": uri} for uri in self.settings.get("templates", [])]}

    def handle_resources_read(self, params):
        return {"contents": [{"uri": params["uri"], "text": f"{self.settings.get('label')}: {params['uri']}"}]}


def define_tool(tool):
    """Returns a definition from a dict, or from a name. A name that starts with `get` is read-only."""
    if not isinstance(tool, str):
        return tool
    schema = {"type": "object", "additionalProperties": True}
    return {"name": tool, "inputSchema": schema, **(READ_ONLY if tool.startswith("get") else {})}


def serve_stdio(settings):
    backlog = []

    def exchange(message):
        print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)
        while "id" in message and "method" in message:
            if "method" not in (received := json.loads(sys.stdin.readline())):
                return received
            backlog.append(received)
        return None

    server = RawServer(settings, exchange)
    while backlog or (line := sys.stdin.readline()):
        message = backlog.pop(0) if backlog else json.loads(line)
        if message["method"] == settings.get("exit_on"):
            return
        if response := server.respond(message):
            exchange(response)
        if message["method"] == "prompts/list" and "roots" in server.client_capabilities:
            server.handle_notifications_roots_list_changed({})


if __name__ == "__main__":
    serve_stdio(json.loads(sys.argv[1]))
