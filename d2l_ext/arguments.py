"""Checks on arguments, worded so that the error names the one at fault."""

import math
from numbers import Integral

from d2l_ext.errors import UserError


def whole_number(name: str, value: object, least: int, most: float = math.inf) -> int:
    if isinstance(value, Integral) and not isinstance(value, bool) and least <= int(value) <= most:
        return int(value)
    span = f"of at least {least}" if most == math.inf else f"from {least} to {most}"
    raise UserError(f"{name} must be a whole number {span}, got {value!r}")
