"""`Operation`: a generator that yields the I/O it needs. `run_sync` blocks on that I/O, and `run_async` awaits it.

An exception from the I/O, including a cancellation, is thrown into the generator, which may do more I/O to clean up.
"""

__lazy_modules__ = ["asyncio"]

import asyncio
import operator
import time
from collections.abc import Awaitable, Callable, Generator
from typing import Any

from jsrepl.runtime.operations.threads import CallThreads

# Processing more characters than this would block an event loop noticeably.
_MAX_INLINE_CHARS = 30_000

# The blocking form of an I/O request, its async form, and their arguments.
type Effect = tuple[Callable[..., Any], Callable[..., Awaitable[Any]], tuple[Any, ...]]
type Operation[T] = Generator[Effect, Any, T]


def run_sync[T](operation: Operation[T]) -> T:
    """Runs `operation` to completion on this thread, and returns its result."""
    advance: Callable[[Any], Effect] = operation.send
    value: Any = None
    try:
        while True:
            try:
                blocking, _, args = advance(value)
            except StopIteration as stop:
                return stop.value  # type: ignore[no-any-return]
            try:
                advance, value = operation.send, blocking(*args)
            except BaseException as error:
                advance, value = operation.throw, error
    finally:
        operation.close()


async def run_async[T](operation: Operation[T]) -> T:
    """Runs `operation` to completion on the running event loop, and returns its result."""
    advance: Callable[[Any], Effect] = operation.send
    value: Any = None
    try:
        while True:
            try:
                _, awaitable, args = advance(value)
            except StopIteration as stop:
                return stop.value  # type: ignore[no-any-return]
            try:
                advance, value = operation.send, await awaitable(*args)
            except GeneratorExit:
                raise
            except BaseException as error:
                advance, value = operation.throw, error
    finally:
        operation.close()


def perform[T](blocking: Callable[..., T], awaitable: Callable[..., Awaitable[Any]], *args: Any) -> Operation[T]:
    """Calls `blocking` or awaits `awaitable`, depending on the driver, and returns the result."""
    result: T = yield blocking, awaitable, args
    return result


def perform_on_any_thread[T](
    blocking: Callable[..., T], awaitable: Callable[..., Awaitable[Any]], *args: Any
) -> Operation[T]:
    """Does what `perform` does, but another thread may call `blocking`. An interrupt then waits until it returns."""
    return perform(call_on_any_thread, lambda _, *args: awaitable(*args), blocking, *args)


def call_on_any_thread[T](function: Callable[..., T], *args: Any) -> T:
    """Calls `function`. It identifies the effects of `perform_on_any_thread`."""
    return function(*args)


def require_event_loop(*_: object) -> Any:
    """Stands for the blocking form of I/O that has only an async one."""
    raise RuntimeError("This operation can only run on an event loop.")


def call_on_driver[T](function: Callable[..., T], *args: Any) -> Operation[T]:
    """Calls `function` on the driver's thread, even if another thread is advancing the operation."""

    async def call_function(*args: Any) -> T:
        return function(*args)

    return perform(function, call_function, *args)


def sleep(seconds: float) -> Operation[None]:
    return perform(time.sleep, lambda seconds: asyncio.sleep(seconds), seconds)


def offload[T](work: Callable[[], T]) -> Operation[T]:
    """Runs blocking `work`, off the event loop if there is one."""
    return perform(operator.call, lambda work: asyncio.to_thread(work), work)


def compute[T](char_count: int, work: Callable[[], T]) -> Operation[T]:
    """Runs `work` inline if `char_count`, the size of its input, is small, and otherwise offloads it."""
    return work() if char_count <= _MAX_INLINE_CHARS else (yield from offload(work))


def run_on_thread[T](threads: CallThreads, work: Callable[[], T]) -> Operation[T]:
    """Runs blocking `work`. An event loop's default executor has too few threads for a fan-out."""
    return perform(work, lambda: asyncio.wrap_future(threads.submit(work)))


def wait_for_future(future: Any) -> Operation[None]:
    """Waits until a concurrent or asyncio future is done. It neither raises the future's error nor cancels it."""
    if not future.done():
        yield from perform(future.exception, lambda: asyncio.wait([asyncio.wrap_future(future)]))
