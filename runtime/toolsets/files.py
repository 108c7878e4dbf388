"""A session's files: the file functions on a backend, and the buffer of unflushed writes."""

__lazy_modules__ = ["jsrepl.runtime.builtins.rows.writing"]

import base64
import functools
import posixpath
import threading
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol

from jsrepl.runtime.builtins.file_functions import (
    FileFunction,
    FileReader,
    FileWriter,
    ListFiles,
    create_file_functions,
    describe_read_failure,
)
from jsrepl.runtime.builtins.file_text import FileError
from jsrepl.runtime.builtins.rows.writing import check_replaceable
from jsrepl.runtime.operations.driver import run_on_thread
from jsrepl.runtime.tools.arguments import BadArgumentsError
from jsrepl.runtime.tools.call_result import CallResult
from jsrepl.runtime.toolsets.toolset import PreparedCall, Toolset


class Backend(Protocol):
    """The part of a deepagents backend that a session needs. With its `ls` too, code also gets `listFiles`."""

    def download_files(self, paths: list[str]) -> Sequence[Any]:
        """Returns one result per path, with its `content` as bytes or an `error` such as "file_not_found"."""

    def upload_files(self, files: list[tuple[str, bytes]]) -> Sequence[Any]:
        """Returns one result per file, whose `error` is None if it was written."""


class FileToolset(Toolset):
    """The file functions on `backend`. Without a `buffer`, each write is uploaded immediately."""

    def __init__(self, backend: Backend, memory_limit: int, buffer: WriteBuffer | None = None) -> None:
        self._backend = backend
        self._buffer = buffer
        self._functions = create_file_functions(memory_limit)
        if not hasattr(backend, "ls"):
            del self._functions[ListFiles.function]
        self.functions = tuple(self._functions)
        self.declarations = {name: function.declaration for name, function in self._functions.items()}
        self.read_only = frozenset(name for name, function in self._functions.items() if function.read_only)

    def get_tool_name(self, function: str) -> str | None:
        return self._functions[function].tool_name if function in self._functions else None

    def prepare_call(self, function: str, args: Sequence[object]) -> PreparedCall:
        file_function = self._functions[function]
        return self._create_call(file_function, *file_function.parse_arguments(*args))

    def prepare_edited_call(self, function: str, args: dict[str, Any]) -> PreparedCall:
        file_function = self._functions[function]
        return self._create_call(file_function, *file_function.parse_edited_arguments(args))

    def _create_call(self, function: FileFunction, args: dict[str, Any], options: dict[str, Any]) -> PreparedCall:
        path = args[function.path_argument] = _normalize_path(args[function.path_argument])
        work = functools.partial(self._access_path, function, args, options)
        return PreparedCall(args | options, lambda threads: run_on_thread(threads, work), path)

    def _access_path(self, function: FileFunction, args: dict[str, Any], options: dict[str, Any]) -> CallResult:
        """Returns the call's value, or the ToolError that an agent's file tool would give."""
        path = args[function.path_argument]
        try:
            if isinstance(function, FileWriter):
                if "sheet" in options:
                    check_replaceable(path, *self._download(path), options["sheet"])
                self._write(path, function.encode_content(args, options))
                return function.build_result(path)
            if isinstance(function, ListFiles):
                entries, cause = self._list_directory(path)
                if entries is not None:
                    return CallResult.from_value(function.convert_entries(entries))
            else:
                assert isinstance(function, FileReader)
                data, cause = self._download(path)
                if data is not None:
                    return function.build_result(args, options, function.extract_content(args, options, data))
            message, properties = describe_read_failure(path, cause)
        except FileError as error:
            message, properties = str(error), {}
        return CallResult.from_tool_error(function.tool_name, "ToolError", message, function.function, **properties)

    def _list_directory(self, path: str) -> tuple[Iterable[Mapping[str, Any]] | None, object]:
        """Returns the backend's entries with the unflushed files among them, or None and the backend's error."""
        unflushed = self._buffer.unflushed.copy() if self._buffer else {}
        if path in unflushed:
            return None, "not_a_directory"
        prefix, buffered = f"{path.rstrip('/')}/", {}
        for file_path, content in unflushed.items():
            if file_path.startswith(prefix):
                name, separator, _ = file_path.removeprefix(prefix).partition("/")
                size = 0 if separator else len(_encode_content(content))
                buffered[prefix + name] = {"path": prefix + name, "is_dir": bool(separator), "size": size}
        try:
            listing = self._backend.ls(path)  # type: ignore[attr-defined]
        except NotImplementedError:
            return None, "the backend does not list directories"
        # A directory that only unflushed files are in does not exist yet.
        if listing.error and not (buffered and listing.error.endswith("path_not_found")):
            return None, listing.error
        return ({entry["path"].rstrip("/"): entry for entry in listing.entries or ()} | buffered).values(), None

    def _write(self, path: str, content: str | bytes) -> None:
        if self._buffer:
            self._buffer.write(path, content)
        elif error := self._backend.upload_files([(path, _encode_content(content))])[0].error:
            raise FileError(f"Could not write {path} ({error}).")

    def _download(self, path: str) -> tuple[bytes | None, object]:
        if self._buffer and (written := self._buffer.unflushed.get(path)) is not None:
            return _encode_content(written), None
        (download,) = self._backend.download_files([path])
        return download.content, download.error


class WriteBuffer:
    """The files that a session has written and not flushed, by path."""

    def __init__(self) -> None:
        self.unflushed: dict[str, str | bytes] = {}
        self._lock = threading.Lock()

    def write(self, path: str, content: str | bytes) -> None:
        with self._lock:
            self.unflushed[path] = content

    def flush(self, backend: Backend) -> list[str]:
        """Uploads the writes, and returns their paths. Raises OSError for any that failed, which stay buffered."""
        sent = self.unflushed.copy()
        paths = list(sent)
        uploads = backend.upload_files([(path, _encode_content(sent[path])) for path in paths]) if paths else []
        failures = {path: upload.error for path, upload in zip(paths, uploads, strict=True) if upload.error}
        # What a cell wrote during the upload stays for the next flush.
        with self._lock:
            self.unflushed = {
                path: data for path, data in self.unflushed.items() if path in failures or sent.get(path) is not data
            }
        if failures:
            listed = ", ".join(f"{path} ({error})" for path, error in failures.items())
            raise OSError(f"Could not write {listed}. They stay buffered.")
        return paths

    def serialize(self) -> dict[str, str | dict[str, str]]:
        """Returns the unflushed files as JSON data: text as a string, and bytes as `{"base64": ...}`."""
        return {
            path: data if isinstance(data, str) else {"base64": base64.b64encode(data).decode()}
            for path, data in self.unflushed.copy().items()
        }

    def load(self, stored: Mapping[str, Any]) -> None:
        """Reverses `serialize`. Raises ValueError for any other data."""
        try:
            for path, data in stored.items():
                self.unflushed[path] = (
                    data if isinstance(data, str) else base64.b64decode(data["base64"], validate=True)
                )
        except TypeError, KeyError, ValueError:
            raise ValueError("This session is damaged: one of its files is not text or base64.") from None


def _encode_content(data: str | bytes) -> bytes:
    return data.encode() if isinstance(data, str) else data


def _normalize_path(path: str) -> str:
    if ".." in path.replace("\\", "/").split("/") or "\0" in path:
        raise BadArgumentsError(f"{path!r} is not a valid path. Write it from the root, as in /data/a.csv.")
    return posixpath.normpath("/" + path.lstrip("/"))
