"""The options of one middleware, in the form in which its parts use them. A bad value is refused here."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, get_args

from jsrepl.middleware.builtins.file_calls import FallbackFileTools
from jsrepl.middleware.tools.access_policy import ToolAccessPolicy
from jsrepl.runtime.cells.evaluator import Evaluator
from jsrepl.runtime.limits import check_count
from jsrepl.runtime.session.options import ReplOptions

type Mode = Literal["thread", "turn", "call"]

_TOOL_NAME = re.compile(r"[\w-]+", re.ASCII)  # What every model provider accepts.


@dataclass(frozen=True)
class Settings:
    """What a middleware's parts share. Raises ValueError, naming the option, for a value that it cannot take."""

    tool_name: str
    mode: Mode
    system_prompt: str | None
    max_subagent_tokens: int | None
    options: ReplOptions
    access_policy: ToolAccessPolicy
    fallback_files: FallbackFileTools

    def __post_init__(self) -> None:
        if not (isinstance(self.tool_name, str) and _TOOL_NAME.fullmatch(self.tool_name)):
            raise ValueError(f"tool_name takes letters, digits, _ and -; got {self.tool_name!r}.")
        if self.mode not in get_args(Mode.__value__):
            raise ValueError(f'mode takes "thread", "turn" or "call"; got {self.mode!r}.')
        if not isinstance(self.system_prompt, str | None):
            raise ValueError(f"system_prompt takes a string or None; got {self.system_prompt!r}.")
        if self.max_subagent_tokens is not None:
            check_count("max_subagent_tokens", self.max_subagent_tokens)

    @cached_property
    def evaluator(self) -> Evaluator:
        return Evaluator(self.options.limits, self.options.engine)
