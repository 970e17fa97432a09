"""Keeps work that grows with its input from holding up the event loop."""

import asyncio
import contextvars
import gc
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields, is_dataclass
from functools import lru_cache, partial
from importlib import import_module
from operator import attrgetter
from types import BuiltinMethodType, ModuleType
from typing import Any, TypeVar

from pydantic import BaseModel

INLINE_SIZE = 8192
"""Inputs up to this size, in characters, are worked on at once."""
_VALUE_SIZE = 16
"""What any value adds to the size, since an empty one takes time too."""
_PARTLESS = frozenset((type(None), bool, int, float))

_THREADS = ThreadPoolExecutor(max_workers=4, thread_name_prefix="doorward-offload")

T = TypeVar("T")


async def offload(work: Callable[[], T], *inputs: object) -> T:
    """Runs `work`: at once if `inputs`, the data that it reads, are small, and else in a thread.

    A thread helps only with Python code. One call into C, such as a regular expression's search,
    holds the GIL to its end, so it must be quick on the largest input.
    """
    if _is_small(inputs):
        return work()
    context = contextvars.copy_context()
    return await asyncio.get_running_loop().run_in_executor(_THREADS, context.run, work)


async def load_module(name: str) -> ModuleType:
    """Imports a large package in a thread, once in a process."""
    module = await asyncio.to_thread(import_module, name)
    gc.freeze()  # Or each full collection would stop every thread to walk the package's objects.
    return module


def _is_small(inputs: tuple[object, ...]) -> bool:
    """Whether the inputs are within `INLINE_SIZE`. Counting stops there, so it is always quick."""
    size = 0
    values: list[Any] = list(inputs)
    for value in values:  # The parts of each value join the list.
        kind: type = type(value)
        if kind in _PARTLESS:
            continue
        if kind is str or isinstance(value, (str, bytes)):
            size += len(value)
        elif parts_of := _parts_reader(kind):
            parts = parts_of(value)
            size += _VALUE_SIZE * len(parts)
            if size <= INLINE_SIZE:
                values += parts
                if parts_of is _keys:
                    values += value.values()
        if size > INLINE_SIZE:
            return False
    return True


@lru_cache(512)
def _parts_reader(kind: type) -> Callable[[Any], Collection[Any]] | None:
    """What gives the parts of a value of this type. It is None if such a value has none."""
    if issubclass(kind, (list, tuple, set, frozenset)):
        return lambda items: items
    if issubclass(kind, Mapping):
        return _keys
    if issubclass(kind, BaseModel):
        return lambda model: vars(model).values()
    if issubclass(kind, partial):
        return attrgetter("args")
    if issubclass(kind, BuiltinMethodType):  # Such as `arguments.copy`.
        return lambda method: [method.__self__]
    if is_dataclass(kind):
        names = [field.name for field in fields(kind)]
        if len(names) > 1:
            return attrgetter(*names)
        return lambda record: [getattr(record, name) for name in names]
    return None


def _keys(mapping: Mapping[Any, Any]) -> Collection[Any]:
    return mapping.keys()
