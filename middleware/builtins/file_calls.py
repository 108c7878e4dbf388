"""The file functions in an agent, where each is a call of `read_file`, `write_file` or `ls`, under that tool's rules.

The tool decides whether the call is allowed. The backend then moves the file's exact bytes, and a file's content takes
the place of the tool's numbered page before any middleware sees the result.
"""

__lazy_modules__ = ["jsrepl.runtime.builtins.rows.writing"]

import base64
import contextlib
import functools
import json
import logging
import posixpath
import zlib
from collections.abc import Callable, Mapping
from typing import Any

from deepagents.backends import StateBackend
from deepagents.backends.protocol import FILE_NOT_FOUND, BackendProtocol
from deepagents.backends.utils import validate_path
from deepagents.middleware.filesystem import FilesystemMiddleware
from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool
from langgraph.prebuilt import ToolNode
from langgraph.prebuilt.tool_node import ToolCallRequest

from jsrepl.middleware.builtins.binary_screening import build_screened_copy
from jsrepl.middleware.callee import Builtin, Execute
from jsrepl.middleware.compat.file_tools import (
    allows_reading,
    filter_permitted_entries,
    get_tool_backend,
    reports_missing_file,
)
from jsrepl.middleware.compat.tool_kinds import is_file_tool
from jsrepl.middleware.compat.tool_parts import override_traced_arguments
from jsrepl.middleware.inner_call import InnerCall
from jsrepl.runtime.builtins.archives import detect_compression
from jsrepl.runtime.builtins.file_functions import (
    FileFunction,
    FileReader,
    FileWriter,
    ListFiles,
    describe_read_failure,
)
from jsrepl.runtime.builtins.file_text import FileError
from jsrepl.runtime.builtins.rows.writing import check_replaceable
from jsrepl.runtime.operations.driver import Operation, compute, offload, perform
from jsrepl.runtime.tools.call_result import CallResult

logger = logging.getLogger("jsrepl")

type BackendOption = BackendProtocol | Callable[[Any], BackendProtocol] | None

_TOOL_NAMES = ("read_file", "write_file")
_LONG_TEXT = 1_000_000


class FallbackFileTools:
    """File tools for an agent that has none, on the `backend=` option."""

    def __init__(self, option: BackendOption) -> None:
        if not (option is None or isinstance(option, BackendProtocol) or callable(option)):
            raise TypeError(f"backend takes a deepagents backend, or a function that returns one; got {option!r}.")
        self._option = option
        self.is_explicit = option is not None

    def _get_backend(self, runtime: object) -> BackendProtocol:
        option = self._option or StateBackend()
        return option if isinstance(option, BackendProtocol) else option(runtime)

    def get_tool_node(self, runtime: object) -> ToolNode:
        """Returns the file tools on the backend of this run."""
        return _create_file_tools(self._get_backend(runtime)) if callable(self._option) else self._fixed_tools

    @functools.cached_property
    def _fixed_tools(self) -> ToolNode:
        return _create_file_tools(self._get_backend(None))

    def check_same_backend(self, agent_backend: BackendProtocol | None, runtime: object) -> None:
        """Raises ValueError if `backend=` differs from the backend of the agent's file tools."""
        if agent_backend is None or self._option is None:
            return
        own_backend = self._get_backend(runtime)
        if type(own_backend) is not type(agent_backend) or vars(own_backend) != vars(agent_backend):
            raise ValueError(
                f"backend= ({type(own_backend).__name__}) is not the backend of the agent's file tools "
                f"({type(agent_backend).__name__}), so code and tools would see different files. Leave backend= out."
            )


def _create_file_tools(backend: BackendProtocol) -> ToolNode:
    return ToolNode(FilesystemMiddleware(backend=backend, tools=["ls", "read_file", "write_file"]).tools)


def _has_file_tools(registered: Mapping[str, BaseTool]) -> bool:
    return any(is_file_tool(registered.get(name)) for name in (*_TOOL_NAMES, "edit_file", "ls", "glob", "grep"))


class _FileCall(Builtin):
    """One of the file functions, answered by the agent's file tools or, if it has none, by our own."""

    def __init__(self, file_function: FileFunction, own_files: FallbackFileTools) -> None:
        self.function, self.tool_name = file_function.function, file_function.tool_name
        self.declaration, self.read_only = file_function.declaration, file_function.read_only
        self._file_function = file_function
        self._fallback_files = own_files
        self._has_warned = False

    def is_offered(self, registered: Mapping[str, BaseTool], visible: Mapping[str, object]) -> bool:
        """Returns False if the model's tool of that name, such as an MCP server's, has files that code would not
        see.
        """
        if _has_file_tools(registered):
            if self.tool_name not in visible or get_tool_backend(registered.get(self.tool_name)):
                return self.tool_name in visible
            foreign_tool, remedy = self.tool_name, "Rename it"
        else:
            foreign_tool = next(
                (name for name in (*_TOOL_NAMES, self.tool_name) if name in registered or name in visible), ""
            )
            if not foreign_tool or self._fallback_files.is_explicit:
                return True
            remedy = "Pass backend= with the same files"
        if not self._has_warned:
            self._has_warned = True
            logger.warning(
                f"Code gets no {self.function}: the agent's {foreign_tool} is not deepagents' file tool, so "
                f"code and model would see different files. {remedy}, or name it in ptc for code to call."
            )
        return False

    def select_tool_node(self, agent_tools: ToolNode, runtime: object) -> ToolNode:
        return (
            agent_tools if _has_file_tools(agent_tools.tools_by_name) else self._fallback_files.get_tool_node(runtime)
        )

    def parse_arguments(self, *arguments: object) -> tuple[dict[str, Any], dict[str, Any]]:
        return self._file_function.parse_arguments(*arguments)

    def _get_backend(self, request: ToolCallRequest) -> BackendProtocol | None:
        """Returns the backend of the request's tool, or None if a reviewer or middleware replaced that tool."""
        return get_tool_backend(request.tool) if request.tool and request.tool.name == self.tool_name else None

    def _create_message(self, call: InnerCall, content: str, status: str = "error") -> ToolMessage:
        return ToolMessage(content, tool_call_id=call.id, name=self.tool_name, status=status)


def create_file_call(file_function: FileFunction, own_files: FallbackFileTools) -> Builtin:
    """Returns the built-in that implements `file_function` in an agent."""
    if isinstance(file_function, ListFiles):
        return _ListCall(file_function, own_files)
    return (_ReadCall if file_function.read_only else _WriteCall)(file_function, own_files)


class _ListCall(_FileCall):
    """`listFiles`. Middleware sees its entries as JSON."""

    _file_function: ListFiles

    def run(self, call: InnerCall, request: ToolCallRequest, execute: Execute) -> Operation[Any]:
        call.facts.pop("error", None)  # Middleware may run a call again.
        output = yield from execute(request)
        backend = self._get_backend(request)
        if not (backend and request.tool and isinstance(output, ToolMessage)):
            return output
        if output.status == "error":
            text, properties = describe_read_failure(request.tool_call["args"].get("path", ""), output.text)
            call.facts["error"] = properties
            return self._create_message(call, text) if properties else output
        path = validate_path(request.tool_call["args"]["path"])
        listing = yield from perform(backend.ls, backend.als, path)
        if listing.error:
            text, call.facts["error"] = describe_read_failure(path, listing.error)
            return self._create_message(call, text)
        # Permissions resolve links on disk.
        entries = yield from offload(
            functools.partial(filter_permitted_entries, request.tool, path, listing.entries or [])
        )
        call.facts["form"] = "json"
        text = json.dumps(self._file_function.convert_entries(entries), ensure_ascii=False)
        return self._create_message(call, text, "success")

    def convert_result(self, call: InnerCall) -> CallResult:
        """Raises ValueError if middleware answered in the tool's place, or left something other than entries."""
        call.facts["error"] = {"ran": None}
        with contextlib.suppress(ValueError):
            if isinstance(entries := json.loads(call.text), list):
                return CallResult.from_value(entries)
        raise ValueError(f"The agent's middleware replaced this listing with: {call.text:.500}")


class _ReadCall(_FileCall):
    """`readFile` or `readRows`."""

    _file_function: FileReader

    def run(self, call: InnerCall, request: ToolCallRequest, execute: Execute) -> Operation[Any]:
        call.facts.pop("error", None)  # Middleware may run a call again.
        if not (backend := self._get_backend(request)):
            return (yield from execute(request))
        # Permissions live in the tool, so it is asked first, for no lines.
        permission_output = yield from execute(_override_args(request, offset=0, limit=0))
        if not allows_reading(permission_output) and not reports_missing_file(permission_output):
            return permission_output
        path = validate_path(request.tool_call["args"]["file_path"])
        data: bytes | None = None
        error: str | None = FILE_NOT_FOUND
        if allows_reading(permission_output):
            (download,) = yield from perform(backend.download_files, backend.adownload_files, [path])
            data, error = download.content, download.error
        if data is None:
            text, call.facts["error"] = describe_read_failure(path, error)
            return self._create_message(call, text)
        work = functools.partial(self._create_content_message, call, request, path, data)
        is_expensive = self.function == "readRows" or detect_compression(data)
        return (yield from offload(work) if is_expensive else compute(len(data), work))

    def _create_content_message(self, call: InnerCall, request: ToolCallRequest, path: str, data: bytes) -> ToolMessage:
        args = {**request.tool_call["args"], "file_path": path}
        try:
            content = self._file_function.extract_content(args, call.options, data)
            # Text with NUL characters may be UTF-16 without a byte order mark, which no pattern would match.
            if isinstance(content, str) and "\0" not in content:
                call.facts["form"] = "text"
                return self._create_message(call, content, "success")
            content = content.encode() if isinstance(content, str) else content
            screened = build_screened_copy(request.runtime.config, path, content, self._file_function.memory_limit)
        except FileError as error:
            return self._create_message(call, str(error))
        call.facts.update(form="bytes", checksum=zlib.crc32(screened), size=len(content))
        # One character a byte, so that a redactor can still find what it looks for.
        return self._create_message(call, screened.decode("latin-1"), "success")

    def convert_result(self, call: InnerCall) -> CallResult:
        """Raises ValueError for binary data that middleware changed: it is neither the file nor a usable redaction."""
        call.facts["error"] = {"ran": None}  # A read that gives no value has simply failed.
        content: str | bytes = call.text
        if call.facts.get("form") == "bytes":
            content = call.text.encode("latin-1", "replace")
            if zlib.crc32(content) != call.facts["checksum"]:
                raise ValueError("The agent's middleware redacts part of this binary file, so code cannot read it.")
            content = content[: call.facts.get("size")]
        args = {"file_path": "", **(call.executed or call.tool_call)["args"]}
        return self._file_function.build_result(args, call.options, content)


class _WriteCall(_FileCall):
    """`writeFile` or `writeRows`. The tool takes only text, so reviewers and middleware see other bytes as base64."""

    _file_function: FileWriter

    def parse_arguments(self, *arguments: object) -> tuple[dict[str, Any], dict[str, Any]]:
        args, options = super().parse_arguments(*arguments)
        if isinstance(args["content"], bytes):
            encoded = base64.b64encode(args["content"])
            return {**args, "content": encoded.decode()}, {"checksum": zlib.crc32(encoded)}
        return args, options

    def run(self, call: InnerCall, request: ToolCallRequest, execute: Execute) -> Operation[Any]:
        args, backend = request.tool_call["args"], self._get_backend(request)
        content = args.get("content")
        if "checksum" in call.options:
            encoded = str(content).encode(errors="replace")
            if backend is None or zlib.crc32(encoded) != call.options["checksum"]:
                return self._create_message(
                    call, "A reviewer or middleware changed this binary content, so it was not written."
                )
            content = base64.b64decode(encoded)
        elif self.function == "writeRows" and isinstance(content, str) and isinstance(args.get("file_path"), str):
            try:
                if backend and request.tool and "sheet" in call.options:
                    yield from _check_other_sheets(request.tool, backend, args["file_path"], call.options["sheet"])
                content = yield from offload(functools.partial(self._file_function.encode_content, args, call.options))
            except FileError as error:
                return self._create_message(call, str(error))
        if not (backend and isinstance(content, bytes)):
            if request.tool and isinstance(content, str) and len(content) > _LONG_TEXT:
                # Only for the trace, since Pydantic copies a subclass of `str` three times.
                request = request.override(tool=override_traced_arguments(request.tool, content=_LongText(content)))
            return (yield from execute(request))
        # Permissions live in the tool, so it is asked first, to write no text.
        permission_output = yield from execute(_override_args(request, content=""))
        if not isinstance(permission_output, ToolMessage) or permission_output.status == "error":
            return permission_output
        files = [(validate_path(args["file_path"]), content)]
        (upload,) = yield from perform(backend.upload_files, backend.aupload_files, files)
        return (
            self._create_message(call, f"'{upload.path}' was left empty: {upload.error}")
            if upload.error
            else permission_output
        )

    def convert_result(self, call: InnerCall) -> CallResult:
        return CallResult("text", call.text)


def _check_other_sheets(tool: BaseTool, backend: BackendProtocol, path: str, sheet_name: str) -> Operation[None]:
    """Raises FileError if writing the one sheet `sheet_name` to `path` could delete another."""
    try:
        path = validate_path(path)
    except ValueError:
        return  # The tool refuses this path.
    # The error must reveal nothing of a file that the agent may not read.
    if (yield from offload(lambda: filter_permitted_entries(tool, posixpath.dirname(path), [{"path": path}]))):
        (download,) = yield from perform(backend.download_files, backend.adownload_files, [path])
        data, error = download.content, download.error
    else:
        data, error = None, "permission denied for read"
    yield from offload(functools.partial(check_replaceable, path, data, error, sheet_name))


class _LongText(str):
    """A string with a short repr. LangChain makes one of every tool's input, which takes longer than the write."""

    __slots__ = ()

    def __repr__(self) -> str:
        return f"<{len(self):,} characters>"


def _override_args(request: ToolCallRequest, **args: object) -> ToolCallRequest:
    return request.override(tool_call={**request.tool_call, "args": {**request.tool_call["args"], **args}})
