"""One server's entry, in the spelling of any MCP client."""

import json
import os
from pathlib import Path
from typing import Annotated, Any, Self

from dotenv import dotenv_values
from pydantic import AliasChoices, BaseModel, BeforeValidator, Field, ValidationError, model_validator

from jsrepl.runtime.tools.names import find_closest_name
from jsrepl.runtime.toolsets.mcp.variables import expand_variables, find_workspace, read_environment_variable

_Scopes = Annotated[list[str] | None, BeforeValidator(lambda value: value.split() if isinstance(value, str) else value)]


def _create_field(*keys: str, default: Any = None) -> Any:
    return Field(default, validation_alias=AliasChoices(*keys))


class OAuthSettings(BaseModel):
    """A client that is registered in advance, for an authorization server without dynamic registration."""

    client_id: str | None = _create_field("clientId", "client_id", "CLIENT_ID")
    client_secret: str | None = _create_field("clientSecret", "client_secret", "CLIENT_SECRET")
    issuer: str | None = None
    redirect_uri: str | None = _create_field("redirectUri")
    callback_port: int | None = _create_field("callbackPort", "callback_port")
    scopes: _Scopes = None


class _CodexTool(BaseModel):
    approval_mode: str | None = None
    enabled: bool = True


class ServerEntry(BaseModel, coerce_numbers_to_str=True):
    """How to reach one server, and which of its tools may run. Use `parse_entry`."""

    command: str | None = None
    args: list[str] = []
    env: dict[str, str | bool | None] = {}
    env_file: str | None = _create_field("envFile")
    env_vars: list[str] = []
    cwd: str | None = None

    url: str | None = _create_field("httpUrl", "url", "serverUrl")
    transport: str | None = _create_field("type", "transport")
    headers: dict[str, str] = _create_field("headers", "http_headers", default={})
    env_http_headers: dict[str, str] = {}
    bearer_token_env_var: str | None = None
    oauth: OAuthSettings = _create_field("oauth", "auth", default=OAuthSettings())
    scopes: _Scopes = None
    startup_timeout_sec: float | None = Field(None, gt=0)

    # These are separate fields, not aliases, so that an entry with several spellings loses no rule.
    allow: list[str] = []
    ask: list[str] = []
    deny: list[str] = []
    disabledTools: list[str] = []
    excludeTools: list[str] = []
    disabled_tools: list[str] = []
    includeTools: list[str] | None = None
    enabled_tools: list[str] | None = None
    default_tools_approval_mode: str | None = None
    tools: dict[str, _CodexTool] | list[str] = {}

    @model_validator(mode="after")
    def _check_address(self) -> Self:
        if (self.command is None) == (self.url is None):
            raise ValueError('it needs either "command" or "url"')
        return self

    @property
    def deny_patterns(self) -> list[str]:
        disabled = [name for name, tool in self._codex_tools.items() if not tool.enabled]
        return [*self.deny, *self.disabledTools, *self.excludeTools, *self.disabled_tools, *disabled]

    @property
    def ask_patterns(self) -> list[str]:
        modes = {"*": self.default_tools_approval_mode} | {
            name: tool.approval_mode for name, tool in self._codex_tools.items()
        }
        return [*self.ask, *(name for name, mode in modes.items() if mode == "prompt")]

    @property
    def include_lists(self) -> list[list[str]]:
        """A tool is denied unless it matches a pattern of each of these lists."""
        lists = [self.includeTools, self.enabled_tools, self.tools]
        return [patterns for patterns in lists if isinstance(patterns, list)]

    @property
    def _codex_tools(self) -> dict[str, _CodexTool]:
        return self.tools if isinstance(self.tools, dict) else {}

    def build_environment(self) -> dict[str, str]:
        """Returns the variables of a stdio server. Raises ValueError if `env_file` cannot be read."""
        variables: dict[str, str | bool | None] = {name: os.environ.get(name) for name in self.env_vars}
        if self.env_file:
            try:
                with open(self.env_file, encoding="utf-8-sig") as stream:
                    variables |= dotenv_values(stream=stream, interpolate=False)
            except (OSError, UnicodeDecodeError) as error:
                cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
                raise ValueError(f"its envFile {self.env_file} cannot be read: {cause}") from None
        return {
            name: value if isinstance(value, str) else json.dumps(value)
            for name, value in (variables | self.env).items()
            if value is not None
        }

    def build_headers(self) -> dict[str, str]:
        """Returns the headers of an HTTP server. Raises ValueError if `bearer_token_env_var` is not set."""
        headers = {header: os.environ[name] for header, name in self.env_http_headers.items() if name in os.environ}
        if self.bearer_token_env_var:
            headers["Authorization"] = f"Bearer {read_environment_variable(self.bearer_token_env_var)}"
        return self.headers | headers


_KNOWN_KEYS = [
    "disabled",
    "enabled",
    "description",
    *(
        str(key)
        for name, field in ServerEntry.model_fields.items()
        for key in (field.validation_alias.choices if isinstance(field.validation_alias, AliasChoices) else [name])
    ),
]


def parse_entry(raw_entry: object, config_file: Path | None = None) -> ServerEntry:
    """Returns the entry with its variables expanded. Raises ValueError, which shows no value: it may be a secret."""
    if not isinstance(raw_entry, dict):
        raise ValueError('its entry must be an object, such as {"command": "…"}')
    known = {key: value for key, value in raw_entry.items() if key in _KNOWN_KEYS and value is not None}
    try:
        entry = ServerEntry.model_validate(expand_variables(known, config_file))
    except ValidationError as error:
        issue = error.errors()[0]
        key = f"{'.'.join(map(str, issue['loc']))}: " if issue["loc"] else ""
        raise ValueError(f"its entry is invalid: {key}{issue['msg'].removeprefix('Value error, ')}") from None
    if entry.env_file:
        entry.env_file = str(find_workspace(config_file) / os.path.expanduser(entry.env_file))
    return entry


def describe_unknown_keys(name: str, raw_entry: object) -> list[str]:
    """Returns a warning for each key of the server `name` that has no effect."""
    warnings = []
    for key in raw_entry if isinstance(raw_entry, dict) else ():
        if key not in _KNOWN_KEYS:
            closest = "allow" if key in ("alwaysAllow", "autoApprove", "trust") else find_closest_name(key, _KNOWN_KEYS)
            hint = f' Did you mean "{closest}"?' if closest else ""
            warnings.append(f'The key "{key}" of the MCP server {name!r} is unknown, and has no effect.{hint}')
    return warnings
