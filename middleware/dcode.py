"""The `dcode.extensions` entry point: puts jsrepl in the place of dcode's own interpreter, under dcode's settings."""

import asyncio
import dataclasses
import json
import os
from typing import Any

from jsrepl.middleware.code_interpreter import CodeInterpreterMiddleware
from jsrepl.middleware.config import Config


class CostAwareCodeInterpreterMiddleware(CodeInterpreterMiddleware):
    """dcode drops the built-in middleware that has the same name as an extension's."""


async def extension(api: Any) -> None:
    # dcode's server refuses file access on its event loop.
    if middleware := await asyncio.to_thread(_create_from_dcode_settings):
        api.register_middleware(middleware)


def _create_from_dcode_settings() -> CodeInterpreterMiddleware | None:
    """Builds the middleware from dcode's resolved settings, which merge policy, flags and the config file."""
    from deepagents_code.configuration.interpreter import InterpreterConfig

    if not _read_flag("ENABLE_INTERPRETER"):
        return None
    settings = InterpreterConfig.from_resolver(
        ptc=_read_flag("INTERPRETER_PTC"), ptc_acknowledge_unsafe=bool(_read_flag("INTERPRETER_PTC_ACKNOWLEDGE_UNSAFE"))
    )
    config = Config.from_table(dataclasses.asdict(settings), "dcode")
    return CostAwareCodeInterpreterMiddleware.from_config(
        config, enable_interpreter=True, auto_approve=bool(_read_flag("AUTO_APPROVE"))
    )


def _read_flag(name: str) -> Any:
    """Returns one of dcode's flags, which it passes to its server as JSON in the environment."""
    return json.loads(os.environ.get(f"DEEPAGENTS_CODE_SERVER_{name}") or "null")
