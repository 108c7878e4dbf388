"""The arguments of the tool that the model calls."""

from pydantic import BaseModel, Field

from jsrepl.runtime.discovery.instructions import CODE_DESCRIPTION, REUSE_CALLS_DESCRIPTION


class EvalArguments(BaseModel):
    code: str = Field(description=CODE_DESCRIPTION)
    reuse_calls: bool | None = Field(default=None, description=REUSE_CALLS_DESCRIPTION)
