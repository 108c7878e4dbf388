"""Each entry of `FRONT_ENDS` opens a front end, as a function from a cell and its `reuse_calls` to the reply."""

import asyncio
import contextlib
import functools
import sys

from anyio.from_thread import start_blocking_portal
from langchain_core.tools import StructuredTool

from jsrepl import CodeInterpreterMiddleware, ReplSession
from jsrepl.cli.mcp.gateway import Gateway, GatewayOptions
from jsrepl.runtime.session.core import CellOptions
from jsrepl.runtime.session.options import ReplOptions
from jsrepl.runtime.toolsets.mcp.upstream import Upstream
from support import shop_tools
from support.adapters import ADAPTERS
from support.agents import Chat
from support.scripted import create_cell


@contextlib.contextmanager
def open_session(*, asynchronous, **options):
    with ReplSession(tools=shop_tools.TOOLS, **options) as session:
        yield (
            lambda code, **reuse: (
                (asyncio.run(session.aeval(code, **reuse)) if asynchronous else session.eval(code, **reuse)).reply
            )
        )


@contextlib.contextmanager
def open_agent(*, asynchronous, deep, **options):
    tools = [StructuredTool.from_function(function, name=name) for name, function in shop_tools.TOOLS.items()]
    chat = Chat(CodeInterpreterMiddleware(ptc=True, **options), tools=tools, asynchronous=asynchronous, deep=deep)
    yield lambda code, **reuse: chat.turn(create_cell(code, **reuse))[0]


@functools.cache
def connect_to_shop():
    """Starts one MCP server for the whole test process. It exits when its stdin closes."""
    portal = _portals.enter_context(start_blocking_portal())
    upstream = Upstream("shop", {"command": sys.executable, "args": [shop_tools.__file__]})
    connection = portal.start_task_soon(upstream.maintain_connection, 60)
    _portals.callback(connection.cancel)
    portal.call(upstream.has_started.wait)
    return portal, upstream


_portals = contextlib.ExitStack()


def disconnect_from_shop():
    connect_to_shop.cache_clear()
    _portals.close()


@contextlib.contextmanager
def open_gateway(**options):
    portal, upstream = connect_to_shop()
    gateway = Gateway([upstream], GatewayOptions(ReplOptions.create(**options), None, [], allow_all=True))
    yield lambda code, **reuse: portal.call(gateway.evaluate, code, None, CellOptions(**reuse)).reply


@contextlib.contextmanager
def open_adapter(name, **options):
    agent = ADAPTERS[name](shop_tools.TOOLS, **options)
    yield lambda code, **reuse: agent.run({"code": code, **reuse}, conversation_id="shop").replies[0]


FRONT_ENDS = {
    "eval": functools.partial(open_session, asynchronous=False),
    "aeval": functools.partial(open_session, asynchronous=True),
    "invoke": functools.partial(open_agent, asynchronous=False, deep=False),
    "ainvoke": functools.partial(open_agent, asynchronous=True, deep=True),
    "mcp": open_gateway,
    **{name: functools.partial(open_adapter, name) for name in ADAPTERS},
}
