"""A directory on disk as a session's backend, for `--root`. No path or symbolic link can lead outside it."""

import os
import stat
from pathlib import Path
from typing import Any, NamedTuple

from jsrepl.runtime.builtins.file_text import MAX_FILE_BYTES
from jsrepl.runtime.limits import MIB


class TransferResult(NamedTuple):
    """The outcome of reading or writing one file."""

    content: bytes | None = None
    error: str | None = None


class ListingResult(NamedTuple):
    """The outcome of listing one directory, with entries as a deepagents backend gives them."""

    entries: list[dict[str, Any]] | None = None
    error: str | None = None


class DirectoryBackend:
    """Lists, reads and writes the regular files under `root`, up to a size that the host can hold."""

    def __init__(self, root: Path, memory_limit: int) -> None:
        self._root = root.resolve()
        # Code can read a part of a file that is larger than its memory.
        self._max_file_bytes = min(4 * memory_limit, MAX_FILE_BYTES)

    def download_files(self, paths: list[str]) -> list[TransferResult]:
        """Returns each file's content, or why it has none."""
        return [self._transfer_file(path, None) for path in paths]

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[TransferResult]:
        """Writes each file, with any directories that it needs, or says why not."""
        return [self._transfer_file(path, content) for path, content in files]

    def ls(self, path: str) -> ListingResult:
        """Returns the regular files and directories in `path`, without links that lead outside the root."""
        try:
            directory = (self._root / path.lstrip("/")).resolve()
            if not directory.is_relative_to(self._root):
                return ListingResult(error="it leads outside the root directory")
            with os.scandir(directory) as children:
                entries = [self._describe_entry(path.rstrip("/"), child) for child in children]
        except FileNotFoundError:
            return ListingResult(error="path_not_found")
        except NotADirectoryError:
            return ListingResult(error="not_a_directory")
        except OSError as error:
            return ListingResult(error=error.strerror)
        return ListingResult([entry for entry in entries if entry])

    def _describe_entry(self, parent_path: str, child: os.DirEntry[str]) -> dict[str, Any] | None:
        try:
            is_link = child.is_symlink() or child.is_junction()
            if is_link and not Path(child).resolve().is_relative_to(self._root):
                return None
            status = child.stat()
        except OSError:  # A broken link, or a file that was deleted meanwhile.
            return None
        is_directory = stat.S_ISDIR(status.st_mode)
        if not (is_directory or stat.S_ISREG(status.st_mode)):
            return None
        return {
            "path": f"{parent_path}/{child.name}",
            "is_dir": is_directory,
            "size": 0 if is_directory else status.st_size,
        }

    def _transfer_file(self, path: str, content: bytes | None) -> TransferResult:
        try:
            file = (self._root / path.lstrip("/")).resolve()
            if not file.is_relative_to(self._root):
                return TransferResult(error="it leads outside the root directory")
            if content is None and file.is_dir():
                return TransferResult(error="is_directory")
            # A pipe or a device would block.
            if file.exists() and not file.is_file():
                return TransferResult(error="it is not a file")
            if content is None:
                return self._read(file)
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content)
        except OSError as error:
            return TransferResult(error=error.strerror)
        except RuntimeError:
            return TransferResult(error="its links form a loop")
        return TransferResult()

    def _read(self, file: Path) -> TransferResult:
        try:
            if file.stat().st_size > self._max_file_bytes:
                limit = self._max_file_bytes / MIB
                return TransferResult(
                    error=f"it is larger than the memory limit allows ({limit:g} MB), even for a part"
                )
            return TransferResult(file.read_bytes())
        except FileNotFoundError, NotADirectoryError:
            return TransferResult(error="file_not_found")
