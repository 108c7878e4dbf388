"""Notices a checkpointer that drops old checkpoints. The journal is a `DeltaChannel`, which is rebuilt from those."""

from jsrepl.middleware.compat.graph import GraphTask
from jsrepl.middleware.settings import Settings
from jsrepl.middleware.storage.state import JOURNAL
from jsrepl.runtime.log import get_logger

_REMEDY = 'Use one that keeps them, such as PostgresSaver with its prune(), or set mode="turn".'


def refuse_shallow_checkpointer(settings: Settings, task: GraphTask) -> None:
    """Raises ValueError for one that says by its name that it would lose the variables, as LangGraph's own do."""
    if settings.mode == "thread" and any("Shallow" in item.__name__ for item in task.saver.__class__.__mro__):
        raise ValueError(
            f"{task.saver.__class__.__name__} keeps only the latest checkpoint, and jsrepl reads a conversation's "
            f"variables from the earlier ones, so they would be lost after every turn. {_REMEDY}"
        )


def check_history_loss(settings: Settings, task: GraphTask) -> list[str]:
    """Returns a note for the model if the journal has been written to and yet is empty, and logs a warning."""
    if task.channels[JOURNAL].get() or settings.mode != "thread" or not task.get_snapshot_counters(JOURNAL)[0]:
        return []
    get_logger().warning("The checkpointer has dropped checkpoints that held a conversation's variables. %s", _REMEDY)
    return ["The variables of earlier cells are gone, because the checkpointer did not keep them. Define them again."]
