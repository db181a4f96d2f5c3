"""The compiled engine, and how text crosses into it."""

import importlib
import os
from typing import Any

engine: Any = importlib.import_module("dnmf._engine")

_module = os.path.join(os.path.dirname(engine.__file__), "cuda-module.so")
#: The library that adds GPUs. It is empty for a build that found no CUDA.
CUDA_MODULE = os.fsencode(_module) if os.path.exists(_module) else b""

_has_lost_threads = False


def _do_without_threads() -> None:
    global _has_lost_threads
    _has_lost_threads = True
    engine.use_one_thread()


def has_lost_threads() -> bool:
    """Whether this is the child of a fork, whose OpenMP would wait for its parent's threads."""
    return _has_lost_threads


if engine.can_end_idle_threads:
    os.register_at_fork(before=engine.end_idle_threads)
else:
    os.register_at_fork(after_in_child=_do_without_threads)


def encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def decode(text: bytes) -> str:
    """Bytes that are not UTF-8, as in a label from an old file, survive the way back."""
    return text.decode("utf-8", "surrogateescape")
