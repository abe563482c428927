"""What a lazy xarray object was made from, so that a later call can go straight to the files behind it."""

import weakref
from typing import Any

lazy from dask.base import tokenize

_ORIGINS: dict[str, Any] = {}


def remember[Lazy](lazy: Lazy, origin: Any) -> Lazy:
    _ORIGINS[key := _key(lazy)] = origin
    weakref.finalize(_graph_of(lazy), _ORIGINS.pop, key, None)
    return lazy


def origin_of(lazy: Any) -> Any:
    """None if geoweed did not make it, or if it has been cut or changed since."""
    return _ORIGINS.get(_key(lazy)) if hasattr(lazy, "dims") and lazy.chunks else None


def _graph_of(lazy: Any) -> Any:
    """A Dask array's graph lives as long as any copy of the object does."""
    return (lazy["classes"] if hasattr(lazy, "data_vars") else lazy).data.dask


def _key(lazy: Any) -> str:
    return str(tokenize(lazy))
