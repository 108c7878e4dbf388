"""Opens a chat model by its id. Any failure of it, from a missing key to a refused request, is reported in one line."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from langchain.chat_models import init_chat_model
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseChatModel
from pydantic import ValidationError

from jsrepl.cli.terminal import format_single_line

_MESSAGE_CHARS = 600


class _ErrorCollector(BaseCallbackHandler):
    """Collects the model's errors. Providers share no exception type, and some fail only at the first request."""

    def __init__(self) -> None:
        self.errors: list[BaseException] = []

    def on_llm_error(self, error: BaseException, **kwargs: Any) -> None:
        self.errors.append(error)


@contextmanager
def open_model(model_id: str) -> Iterator[BaseChatModel]:
    if not model_id.strip():
        raise SystemExit("--model takes PROVIDER:NAME, such as anthropic:claude-sonnet-4-6.")
    failures = _ErrorCollector()
    try:
        model = init_chat_model(model_id, callbacks=[failures])
    except Exception as error:
        raise _create_exit(model_id, error) from None
    try:
        yield model
    except Exception as error:
        if error in failures.errors:
            raise _create_exit(model_id, error) from None
        raise


def _create_exit(model_id: str, error: Exception) -> SystemExit:
    # pydantic's own text quotes the input, which may hold a key.
    reason = error.errors()[0]["msg"] if isinstance(error, ValidationError) else str(error) or type(error).__name__
    return SystemExit(format_single_line(f"Cannot use the model {model_id}: {reason}", _MESSAGE_CHARS))
