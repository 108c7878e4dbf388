"""Lists checkpoints without deserializing their messages, which a thread stores again in every snapshot."""

import copy
from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.serde.jsonplus import EXT_DELTA_SNAPSHOT, EXT_PYDANTIC_V2, JsonPlusSerializer

# These only pass on what they deserialize. Another checkpointer might cache it, and give it to a later run.
_STATELESS_READERS = ("langgraph.checkpoint.memory", "langgraph.checkpoint.sqlite", "langgraph.checkpoint.postgres")


def skip_messages(saver: BaseCheckpointSaver[Any]) -> BaseCheckpointSaver[Any]:
    """Returns a copy of `saver`, for reading only, that loads each Pydantic model and delta snapshot as None.

    If that is not known to be safe for this checkpointer and serializer, it returns `saver` itself.
    """
    unpack = getattr(saver.serde, "_unpack_ext_hook", None)
    is_known = type(saver).__module__.startswith(_STATELESS_READERS) and type(saver.serde) is JsonPlusSerializer
    if not (is_known and unpack):
        return saver

    def unpack_unless_message(code: int, data: bytes) -> Any:
        return None if code in (EXT_DELTA_SNAPSHOT, EXT_PYDANTIC_V2) else unpack(code, data)

    reader = copy.copy(saver)
    reader.serde = copy.copy(saver.serde)
    vars(reader.serde)["_unpack_ext_hook"] = unpack_unless_message
    return reader
