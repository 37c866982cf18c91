"""Frozen results as plain data, so that a fit can cross processes without a pickle."""

from typing import Any, TypeVar, get_origin

import msgspec
import numpy as np

T = TypeVar("T")


def encode(value: object) -> bytes:
    return msgspec.msgpack.encode(value, enc_hook=_pack)


def decode(data: bytes, kind: type[T]) -> T:
    return msgspec.msgpack.decode(data, type=kind, dec_hook=_unpack)


def _pack(value: object) -> object:
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, value.tobytes()
    if isinstance(value, np.generic):
        return value.item()
    raise NotImplementedError(type(value))


def _unpack(kind: type, value: Any) -> object:
    if np.ndarray not in (kind, get_origin(kind)):
        raise NotImplementedError(kind)
    dtype, shape, data = value
    return np.frombuffer(data, dtype).reshape(shape)
