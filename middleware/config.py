"""Reads `[interpreter]` in a config file, and turns it into the middleware's options.

Its `ptc` is an allowlist that governs every way out of the REPL, built-ins too, and no bad value widens it.
"""

import contextlib
import dataclasses
import difflib
import logging
import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, Field, ValidationError, field_validator

from jsrepl.middleware.tools.ptc import parse_ptc
from jsrepl.runtime.limits import MIB

logger = logging.getLogger("jsrepl")

_PTC_FORMS = 'should be false, "safe", "all" or a list of tool names, which may hold "safe" but not "all"'
# The constructor takes these too, in more forms than the file does.
_SHARED_NAMES = {"ptc", "code_only", "max_ptc_calls", "max_result_chars"}
# The tool that the allowlist must hold for code to get each built-in.
_FILE_FUNCTIONS = {"listFiles": "ls", "readFile": "read_file", "writeFile": "write_file"}


class Config(BaseModel, strict=True, defer_build=True):
    """The settings of `[interpreter]`, with dcode's names and defaults."""

    enable_interpreter: bool = False
    timeout_seconds: float = Field(default=5.0, gt=0, le=10**7)
    memory_limit_mb: int = Field(default=64, ge=1, le=2**20)
    max_ptc_calls: int = Field(default=256, ge=0)
    max_result_chars: int = Field(default=4000, ge=1, le=10**8)
    ptc: Any = False
    ptc_acknowledge_unsafe: bool = False
    code_only: Any = False

    @field_validator("ptc")
    @classmethod
    def _check_ptc(cls, value: object) -> object:
        """Refuses forms that allow unnamed tools, except "all", which needs an acknowledgement."""
        with contextlib.suppress(ValueError):
            if parse_ptc(value).scope != "ordinary" and not isinstance(value, Mapping):
                return value
        raise ValueError(_PTC_FORMS)

    @field_validator("code_only")
    @classmethod
    def _check_code_only(cls, value: object) -> object:
        if isinstance(value, bool) or (isinstance(value, list) and all(isinstance(name, str) for name in value)):
            return value
        raise ValueError("should be true, false or a list of tool names")

    @classmethod
    def from_table(cls, table: Mapping[str, object], source: object) -> Self:
        """Warns of each entry that it cannot use, and leaves that setting at its default."""
        usable = {}
        for key, value in table.items():
            if key not in cls.model_fields:
                matches = difflib.get_close_matches(key, cls.model_fields, n=1, cutoff=0.5)
                hint = f" Did you mean {matches[0]}?" if matches else ""
                logger.warning(f"{source}: [interpreter] has no setting {key!r}.{hint}")
                continue
            try:
                usable[key] = getattr(cls.model_validate({key: value}), key)
            except ValidationError as error:
                default = str(cls.model_fields[key].default).lower()
                logger.warning(f"{source}: [interpreter] {_describe_validation_error(error)} Using {default}.")
        return cls.model_validate(usable)


def _describe_validation_error(error: ValidationError) -> str:
    issue = error.errors()[0]
    rule = issue["msg"].removeprefix("Value error, ").removeprefix("Input ")
    return f"{issue['loc'][0]} {rule}; got {issue['input']!r}."


def read_config(path: str | os.PathLike[str] | None) -> Config:
    """Reads the config file, or returns the defaults if there is no `path` and no default file.

    Raises OSError, or ValueError for a broken file.
    """
    file = Path(Path(os.environ.get("DEEPAGENTS_HOME") or "~/.deepagents", "config.toml") if path is None else path)
    file = file.expanduser()
    if path is None and not file.exists():
        return Config()
    try:
        text = file.read_bytes().decode("utf-8-sig")
        table = tomllib.loads(text).get("interpreter", {})
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"{file}: line {line} is not UTF-8 text. Save the file as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        last_line = text.rstrip().count("\n") + 1
        reason = str(error).replace("at end of document", f"at line {last_line}, where the file ends")
        raise ValueError(f"{file} is not valid TOML: {reason}") from None
    if not isinstance(table, dict):
        logger.warning(f"{file}: interpreter should be a table, headed [interpreter]. Using the defaults.")
        table = {}
    return Config.from_table(table, file)


def build_constructor_options(config: Config, *, auto_approve: bool = False, **overrides: Any) -> dict[str, Any] | None:
    """Returns the keywords for the middleware, or None if it is not enabled.

    An override is named as in the file or as in the constructor. One that is invalid raises ValueError.
    """
    settings = {key: overrides.pop(key) for key in Config.model_fields.keys() - _SHARED_NAMES if key in overrides}
    try:
        config = Config.model_validate({**config.model_dump(), **settings})
    except ValidationError as error:
        raise ValueError(_describe_validation_error(error)) from None
    if not config.enable_interpreter:
        return None

    choice = parse_ptc(overrides.pop("ptc", config.ptc))
    if choice.scope == "all" and not (auto_approve or config.ptc_acknowledge_unsafe):
        raise ValueError(
            'ptc = "all" lets code call every tool, those that write files or run commands included. '
            "To allow that, set ptc_acknowledge_unsafe = true under [interpreter]; or else list the tools."
        )

    def allows_tool(tool: str) -> bool:
        return choice.scope != "ordinary" and choice.could_allow(tool)

    return {
        # `task` stands for task(). An agent without file tools still has files for the file functions.
        "ptc": dataclasses.replace(
            choice, included=choice.included - {"task"}, expected=choice.expected.difference(_FILE_FUNCTIONS.values())
        ),
        "code_only": config.code_only,
        "files": [function for function, tool in _FILE_FUNCTIONS.items() if allows_tool(tool)],
        "subagents": allows_tool("task"),
        "timeout": config.timeout_seconds,
        "memory_limit": config.memory_limit_mb * MIB,
        "max_ptc_calls": config.max_ptc_calls,
        "max_result_chars": config.max_result_chars,
        **overrides,
    }
