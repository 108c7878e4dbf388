"""Expands the variables that MCP clients allow in a server's entry. Errors show no value, as it may be a secret."""

import os
import re
from pathlib import Path
from typing import Any

_VARIABLE = re.compile(
    r"""\$\{ (?P<source>input|command|config|workspaceFolder) : (?!-) [^}]* \}
      | \$\{ (?P<is_env>env:)? (?P<name>\w+|/) (?: :- (?P<default>[^}]*) )? \}
      | \$ (?P<bare>\w+)""",
    re.VERBOSE,
)
_CLIENT_DIRECTORIES = (".vscode", ".cursor", ".gemini", ".codex")


def find_workspace(config_file: Path | None) -> Path:
    """Returns the project directory that `config_file` belongs to, or else the working directory."""
    if config_file is not None:
        directory = config_file.absolute().parent
        if config_file.name == ".mcp.json":
            return directory
        if directory.name in _CLIENT_DIRECTORIES and directory.parent != Path.home():
            return directory.parent
    return Path.cwd()


def expand_variables(value: object, config_file: Path | None) -> Any:
    """Returns `value` with the variables in its strings expanded. Raises ValueError for one that has no value."""
    if isinstance(value, dict):
        return {key: expand_variables(item, config_file) for key, item in value.items()}
    if isinstance(value, list):
        return [expand_variables(item, config_file) for item in value]
    if isinstance(value, str):
        return _VARIABLE.sub(lambda variable: _resolve_variable(variable, config_file), value)
    return value


def read_environment_variable(name: str) -> str:
    if name not in os.environ:
        raise ValueError(f"its entry uses ${{{name}}}, which is not set")
    return os.environ[name]


def _resolve_variable(variable: re.Match[str], config_file: Path | None) -> str:
    name = variable["name"]
    if variable["bare"]:
        # Only Gemini CLI expands `$NAME`. In other files it is text, often for a shell.
        is_gemini = config_file is not None and config_file.absolute().parent.name == ".gemini"
        return os.environ.get(variable["bare"], variable[0]) if is_gemini else variable[0]
    if variable["source"]:
        raise ValueError(
            f"its entry uses {variable[0]}, which only VS Code can fill in. "
            "Write ${NAME} instead and set that environment variable, or use envFile"
        )
    workspace = find_workspace(config_file)
    predefined = {
        "userHome": str(Path.home()),
        "workspaceFolder": str(workspace),
        "workspaceFolderBasename": workspace.name,
        "pathSeparator": os.sep,
        "/": os.sep,
    }
    if not variable["is_env"] and name in predefined:
        return predefined[name]
    if variable["default"] is not None:
        return os.environ.get(name) or variable["default"]
    if config_file is not None and config_file.suffix.lower() == ".toml":
        # Codex expands nothing, so its files may hold a shell's own variables.
        return os.environ.get(name, variable[0])
    return read_environment_variable(name)
