"""The options that all front ends share. They are validated here, once."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from jsrepl.runtime.builtins.modules import ModulesOption, check_modules
from jsrepl.runtime.discovery.embeddings import EmbeddingsOption, check_embeddings
from jsrepl.runtime.discovery.listing import DEFAULT_MAX_PROMPT_CHARS
from jsrepl.runtime.engines import ENGINES
from jsrepl.runtime.host import HostApi
from jsrepl.runtime.limits import Limits, check_count
from jsrepl.runtime.pool.launch import check_installed
from jsrepl.runtime.tools.spec import ToolSpec

DEFAULT_MAX_PTC_CALLS = 256


@dataclass(frozen=True)
class ReplOptions:
    """Validated options. Use `create`."""

    limits: Limits
    engine: str
    max_ptc_calls: int | None
    max_prompt_chars: int
    modules: Mapping[str, Path] = field(default_factory=dict)
    import_base: str | None = "/"
    embeddings: Any = None

    @classmethod
    def create(
        cls,
        *,
        engine: str = "process",
        max_ptc_calls: int | None = DEFAULT_MAX_PTC_CALLS,
        max_prompt_chars: int = DEFAULT_MAX_PROMPT_CHARS,
        modules: ModulesOption | None = None,
        import_base: str | None = "/",
        embeddings: EmbeddingsOption = None,
        **limits: Any,
    ) -> Self:
        """Validates the options, where `limits` are the fields of `Limits`.

        Raises:
            ValueError: An option is invalid. The message names it.
            ImportError: The engine is not installed.
        """
        if engine not in ENGINES:
            raise ValueError(f"engine must be one of {', '.join(map(repr, ENGINES))}; got {engine!r}")
        check_installed(engine)
        if max_ptc_calls is not None:
            check_count("max_ptc_calls", max_ptc_calls, minimum=0)
        check_count("max_prompt_chars", max_prompt_chars, minimum=0)
        return cls(
            Limits(**limits),
            engine,
            max_ptc_calls,
            max_prompt_chars,
            check_modules(modules),
            import_base,
            check_embeddings(embeddings),
        )

    def create_host_api(
        self,
        functions: tuple[str, ...],
        specs: Mapping[str, ToolSpec],
        read_only: Container[str],
        *,
        durable: bool,
        budgets: Mapping[str, int | None] = {},
        untimed: frozenset[str] = frozenset(),
    ) -> HostApi:
        """Returns the API of a cell that may call `functions`. `budgets` limit the calls of global functions."""
        limits = {"tools": self.max_ptc_calls, **budgets}
        limited = {family: limit for family, limit in limits.items() if limit is not None}
        return HostApi(
            functions, limited, untimed, specs, durable, read_only, self.modules, self.import_base, self.embeddings
        )
