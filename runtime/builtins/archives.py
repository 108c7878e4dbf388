"""Recognises compressed files by their content, and decompresses them within a size limit."""

__lazy_modules__ = ["tarfile", "zipfile"]

import importlib
import io
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO

from jsrepl.runtime.limits import MIB

_SIGNATURES = {
    "gzip": rb"\x1f\x8b",
    "zip": rb"PK(?:\x03\x04|\x07\x08)",
    "bzip2": rb"BZh[1-9]1AY&SY",
    "xz": rb"\xfd7zXZ\0|\]\0\0",
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
    "tar": rb".{257}ustar[\0 ][0 ][0\0]",
    "zlib": rb"x[\x01\x5e\x9c\xda]",
    "7z": rb"7z\xbc\xaf\x27\x1c",
    "rar": rb"Rar!\x1a\x07",
    "cab": rb"MSCF\0\0\0\0",
    "lz4": rb"\x04\x22\x4d\x18|\x02\x21\x4c\x18",
    "lzip": rb"LZIP\x01",
    "compress": rb"\x1f\x9d",
    "snappy": rb"\xff\x06\0\0sNaPpY",
    "parquet": rb"PAR1\x15",
    "avro": rb"Obj\x01",
    "orc": rb"ORC.{0,8}\0",
    "arrow": rb"ARROW1\0\0",
    "hdf5": rb"\x89HDF\r\n",
    "pdf": rb"%PDF-(?=.*?/Filter)",
}
_SIGNATURE = re.compile(b"|".join(b"(%b)" % pattern for pattern in _SIGNATURES.values()), re.DOTALL)
# The module of each format. It is imported on first use, since some builds of Python lack one.
_SINGLE_FILE_FORMATS = {"gzip": "gzip", "bzip2": "bz2", "xz": "lzma", "zstd": "compression.zstd"}
_MAX_DEPTH = 4
_CHUNK_BYTES = MIB
_ZLIB_SAMPLE_BYTES = 4096


class DecompressionError(ValueError):
    """Data cannot be decompressed. The message continues the file's path."""


def detect_compression(data: bytes) -> str | None:
    """Returns the name of the archive or compressed format that `data` starts with, or None."""
    match = _SIGNATURE.match(data)
    kind = list(_SIGNATURES)[match.lastindex - 1] if match and match.lastindex else None
    return None if kind == "zlib" and not _is_zlib_stream(data) else kind


def _is_zlib_stream(data: bytes) -> bool:
    """Tells a zlib stream from text that starts with its two-byte signature, such as `x^2`."""
    decompressor = zlib.decompressobj()
    try:
        decompressor.decompress(data[:_ZLIB_SAMPLE_BYTES])
    except zlib.error:
        return False
    return decompressor.eof or len(data) > _ZLIB_SAMPLE_BYTES


def decompress_single_file(data: bytes, size_limit: int) -> bytes:
    """Returns the content of a gzip, bzip2, xz or zstd file, and any other `data` unchanged.

    Raises DecompressionError if it is damaged, or expands beyond `size_limit` bytes.
    """
    kind = detect_compression(data)
    return _Extractor(size_limit).read_members(kind, data)[0] if kind in _SINGLE_FILE_FORMATS else data


def extract_all_members(data: bytes, size_limit: int) -> list[bytes]:
    """Returns the content of each member of an archive, and of the archives nested in it.

    Raises DecompressionError for a damaged or unsupported format, and beyond `size_limit` bytes in all.
    """
    extractor, pending = _Extractor(size_limit), [data]
    members: list[bytes] = []
    for _ in range(_MAX_DEPTH):
        kinds = [(detect_compression(content), content) for content in pending]
        pending = [member for kind, content in kinds if kind for member in extractor.read_members(kind, content)]
        if not pending:
            return members
        members += pending
    raise DecompressionError(f"has archives nested {_MAX_DEPTH} deep")


class _Extractor:
    """Reads the members of archives, up to `size_limit` bytes in all."""

    def __init__(self, size_limit: int) -> None:
        self._size_limit = size_limit
        self._size = 0

    def read_members(self, kind: str, data: bytes) -> list[bytes]:
        try:
            return list(map(self._read_stream, _open_members(kind, data, self._size_limit)))
        except DecompressionError:
            raise
        except Exception as error:  # Each format's reader has errors of its own.
            raise DecompressionError(f"is a damaged {kind} file ({error})") from None

    def _read_stream(self, stream: IO[bytes]) -> bytes:
        chunks = []
        while chunk := stream.read(_CHUNK_BYTES):
            chunks.append(chunk)
            self._size += len(chunk)
            if self._size > self._size_limit:
                raise DecompressionError(
                    f"expands to more than {self._size_limit / MIB:g} MB, the limit for an archive"
                )
        return b"".join(chunks)


def _open_members(kind: str, data: bytes, size_limit: int) -> Iterator[IO[bytes]]:
    file = io.BytesIO(data)
    if kind in _SINGLE_FILE_FORMATS:
        yield importlib.import_module(_SINGLE_FILE_FORMATS[kind]).open(file)
    elif kind == "zlib":
        yield io.BytesIO(zlib.decompressobj().decompress(data, size_limit + 1))
    elif kind == "zip":
        archive = zipfile.ZipFile(file)
        yield from map(archive.open, archive.infolist())
    elif kind == "tar":
        with tarfile.open(fileobj=file, mode="r:") as tar:
            yield from filter(None, (tar.extractfile(member) for member in tar if member.isfile()))
    else:
        raise DecompressionError(f"holds {kind} data, which cannot be decompressed here")
