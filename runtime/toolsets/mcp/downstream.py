"""The MCP client on whose behalf the servers are connected."""

from mcp import types


class Downstream:
    """Receives what servers send to their client. This base class stands for no client, as in a job."""

    # The servers are offered these capabilities, and this generation of the protocol first.
    capabilities = types.ClientCapabilities()
    is_modern = True

    async def request_input(self, request: types.InputRequest) -> types.InputResponse | types.ErrorData:
        """Returns the client's response to an elicitation, sampling or roots request."""
        return types.ErrorData(code=types.INVALID_REQUEST, message="No client is connected.")

    async def report_progress(self, progress: float, total: float | None, message: str) -> None:
        """Receives the progress of a running call."""

    async def report_elicitation_complete(self, elicitation_id: str) -> None:
        """Receives the end of a URL elicitation."""

    async def report_catalog_change(self) -> None:
        """Is called after a server's tools, prompts or state may have changed."""
