"""A real MCP server, on FastMCP or, where that is not installed, on the older official SDK. Run, it serves stdio."""

import base64
from typing import Annotated, Literal

from mcp.types import AudioContent, CallToolResult, EmbeddedResource, ImageContent, ResourceLink, TextContent
from pydantic import BaseModel, Field

try:
    from fastmcp import FastMCP
    from fastmcp.tools import ToolResult

    def result(content, structured=None, is_error=False):
        return ToolResult(content, structured, is_error=is_error)

except ImportError:
    from mcp.server.fastmcp import FastMCP

    def result(content, structured=None, is_error=False):
        return CallToolResult(content=content, structuredContent=structured, isError=is_error)


server = FastMCP("shop")


class Owner(BaseModel):
    email: str
    notes: str


class Outcome(BaseModel):
    result: int


def text(content):
    return TextContent(type="text", text=content)


@server.tool(name="shop__add-numbers", annotations={"readOnlyHint": True})
def add(a: int, b: int) -> int:
    return a + b


@server.tool()
def echo(text: str) -> str:
    return text


@server.tool()
def list_items(count: int) -> list[dict[str, int]]:
    return [{"id": number} for number in range(count)]


@server.tool()
def gaps() -> list[int | None]:
    return [1, None, 3]


@server.tool()
def nothing() -> None:
    return None


@server.tool()
def outcome() -> Outcome:
    return Outcome(result=1)


@server.tool()
def summarised():
    return result([text("Found two.")], {"ids": [1, 2]})


@server.tool()
def only_text():
    return result([text("3.10")])


@server.tool()
def picture():
    return result([text("A dot."), ImageContent(type="image", data="QQ==", mimeType="image/png")])


@server.tool()
def get_file():
    return result([text("Line 1")], {"fileName": "a.txt"})


@server.tool()
def get_resource():
    return result([EmbeddedResource(type="resource", resource={"uri": "file:///a.txt", "text": "Line 1"})])


@server.tool()
def get_link():
    return result([ResourceLink(type="resource_link", uri="file:///a.txt", name="a", description="By ann@example.com")])


@server.tool()
def get_audio():
    return result([AudioContent(type="audio", data="QQ==", mimeType="audio/wav")])


@server.tool()
def decline():
    return result(
        [ImageContent(type="image", data="QQ==", mimeType="image/png")],
        {"code": 51, "contact": "ann@example.com"},
        is_error=True,
    )


@server.tool()
def owner() -> Owner:
    return Owner(email="ann@example.com", notes="Copy to:\nbob@example.com")


@server.tool()
def upload(data: Annotated[str, Field(json_schema_extra={"contentEncoding": "base64"})], mode: Literal["new"]) -> str:
    return base64.b64decode(data).hex()


@server.tool()
def broken() -> str:
    raise RuntimeError("out of order")


if __name__ == "__main__":
    server.run()
