"""The real dcode command, in an empty home, against a scripted OpenAI-compatible server on loopback."""

import json
import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from langchain_core.messages import convert_to_messages

from support.scripted import create_script, follow_script


class ScriptedApi(BaseHTTPRequestHandler):
    """Follows the script in the prompt. It is also the proxy, so a request for any other host ends here."""

    def do_POST(self):
        if self.path != "/v1/chat/completions":
            return self.refuse()
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        step = follow_script(convert_to_messages(request["messages"]))
        message = {"role": "assistant", "content": step}
        if not isinstance(step, str):
            function = {"name": step["name"], "arguments": json.dumps(step["args"])}
            call = {"index": 0, "id": f"call_{len(self.server.requests)}", "type": "function", "function": function}
            message = {"role": "assistant", "content": None, "tool_calls": [call]}
        streaming = request.get("stream")
        choice = {"index": 0, "delta" if streaming else "message": message, "finish_reason": "stop"}
        usage = {"prompt_tokens": 1000, "completion_tokens": 10, "total_tokens": 1010}
        reply = {"id": f"r{len(self.server.requests)}", "model": request["model"], "choices": [choice], "usage": usage}
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream" if streaming else "application/json")
        self.end_headers()
        self.wfile.write(
            (f"data: {json.dumps(reply)}\n\ndata: [DONE]\n\n" if streaming else json.dumps(reply)).encode()
        )

    def refuse(self):
        self.server.strays.append(self.path)
        self.send_error(404)

    do_GET = do_CONNECT = refuse

    def log_message(self, *args):
        pass


class Dcode:
    def __init__(self, command, server, directory):
        self.command, self.requests = command, server.requests
        self.settings, self.project = directory / "home/.deepagents", directory / "project"
        self.settings.mkdir(parents=True)
        self.project.mkdir()
        address = f"http://127.0.0.1:{server.server_port}"
        self.environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(directory / "home"),
            "TMPDIR": str(directory),
            "COLUMNS": "300",
            "OPENAI_API_KEY": "unused",
            "OPENAI_BASE_URL": f"{address}/v1",
            "HTTP_PROXY": address,
            "HTTPS_PROXY": address,
            "NO_PROXY": "127.0.0.1,localhost",
            "DEEPAGENTS_CODE_EXPERIMENTAL": "1",
            "DEEPAGENTS_CODE_OFFLINE": "1",
            "DEEPAGENTS_CODE_NO_UPDATE_CHECK": "1",
            "DEEPAGENTS_CODE_AUTO_UPDATE": "0",
            "DEEPAGENTS_CODE_OLLAMA_DISCOVERY": "0",
            "LANGGRAPH_CLI_NO_ANALYTICS": "1",
            "LANGGRAPH_NO_VERSION_CHECK": "1",
            "LANGSMITH_TRACING": "false",
        }

    def start(self, *command, status=0):
        done = subprocess.run(
            command, cwd=self.project, env=self.environment, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        self.output = done.stdout + done.stderr
        assert done.returncode == status, self.output

    def run(self, flags, *steps, status=0):
        """Returns the tool results that the model last saw."""
        model = ["--model", "openai:gpt-4.1", "--model-params", '{"use_responses_api": false}']
        self.start(self.command, "-n", create_script(*steps), "--no-mcp", *model, *flags.split(), status=status)
        return [
            message["content"]
            for last in self.requests[-1:]
            for message in last["messages"]
            if message["role"] == "tool"
        ]


@pytest.fixture
def dcode(tmp_path):
    if not (command := os.environ.get("JSREPL_TEST_DCODE")):
        pytest.skip("JSREPL_TEST_DCODE does not name a dcode command; .ci/dcode installs one and runs these tests")
    with ThreadingHTTPServer(("127.0.0.1", 0), ScriptedApi) as server:
        server.requests, server.strays = [], []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield Dcode(command, server, tmp_path)
        server.shutdown()
    assert server.strays == []
