"""A parameter's record: its states as one flat dictionary, which is what a framework saves."""

from collections.abc import Iterator, Mapping
from typing import Any

from d2l_ext import backends
from d2l_ext.backends.nested import map_leaves, map_parts

FORMAT = 2
# Besides these, a record has keys such as "state.0", and "shared.1" for what all share.
STEP, COUNTERS, DIGITS, TRAINING_POINT = "step", "counters", "float32", "training point"
NO_RATE = float("inf")  # among a checkpoint's counters, where the rule has not changed its lr


def outline(nest: Any) -> Any:
    return map_leaves(lambda x: x if x is None or isinstance(x, str) else ..., nest)


def _keys(nest: Any) -> Any:
    if isinstance(nest, dict):
        return list(nest)
    return range(len(nest)) if isinstance(nest, list | tuple) else None


def flat(nest: Any, fresh: Any, key: str) -> Iterator[tuple[str, Any]]:
    """The leaves, by name. What has outgrown the init function's `fresh` outline stays whole,
    and text or None that is still as it was is left out."""
    if _keys(fresh) is not None and _keys(nest) == _keys(fresh):
        for part in _keys(nest):
            yield from flat(nest[part], fresh[part], f"{key}.{part}")
    elif not (isinstance(nest, str | None) and nest == fresh):
        yield key, nest


def filled(fresh: Any, record: Mapping[str, Any], key: str, like: Any) -> Any:
    """The reverse of `flat`. Arrays come to the library and the device of the parameter `like`."""
    if key in record:
        return map_leaves(lambda x: _brought(x, fresh, like), record[key])
    keys = iter(_keys(fresh) or ())
    if not _keys(fresh):
        return fresh
    return map_parts(lambda part: filled(part, record, f"{key}.{next(keys)}", like), fresh)


def _brought(x: Any, fresh: Any, like: Any) -> Any:
    if not backends.of(x):
        return x
    library: Any = backends.of(like)
    model = fresh if backends.of(fresh) else x
    if backends.of(x) is not library or backends.type_of(x) != backends.type_of(model):
        x = backends.convert(x, library, backends.type_of(model))
    x = x.reshape(1) if (x.ndim, tuple(model.shape)) == (0, (1,)) else x
    return x.to(like.device) if library.NAME == "torch" else x
