"""Where MXNet keeps its arrays' numbers.

Asking an array for its shape, type and device from Python takes as long as updating 10,000
numbers, so a compiled loop asks MXNet's C interface instead.
"""

import ctypes
import struct
from collections.abc import Hashable, Sequence
from typing import Any

import mxnet as mx

from d2l_ext import native

_MOST_AXES = 11


def _at(function: str) -> str:
    address = ctypes.cast(getattr(mx.base._LIB, f"MXNDArray{function}"), ctypes.c_void_p).value
    return f"inttoptr (i64 {address} to ptr)"


# Each handle gives way to its array's address. A form is 16 integers: the storage, the type, the
# device and its number, the count of axes, and their lengths.
_SURVEY = f"""define void @kernel(ptr %handles, ptr %forms, i64 %count) {{
start:
  %shape = alloca ptr
  br label %next
next:
  %at = phi i64 [0, %start], [%following, %next]
  %place = getelementptr ptr, ptr %handles, i64 %at
  %handle = load ptr, ptr %place
  %storage = getelementptr [16 x i32], ptr %forms, i64 %at
  %type = getelementptr i32, ptr %storage, i64 1
  %device = getelementptr i32, ptr %storage, i64 2
  %number = getelementptr i32, ptr %storage, i64 3
  %axes = getelementptr i32, ptr %storage, i64 4
  %lengths = getelementptr i32, ptr %storage, i64 5
  call i32 {_at("GetStorageType")}(ptr %handle, ptr %storage)
  call i32 {_at("GetDType")}(ptr %handle, ptr %type)
  call i32 {_at("GetContext")}(ptr %handle, ptr %device, ptr %number)
  call i32 {_at("GetShapeEx")}(ptr %handle, ptr %axes, ptr %shape)
  call i32 {_at("GetData")}(ptr %handle, ptr %place)
  %ndim = load i32, ptr %axes
  %fits = icmp ule i32 %ndim, {_MOST_AXES}
  %kept = select i1 %fits, i32 %ndim, i32 0
  %bytes = mul i32 %kept, 4
  %theirs = load ptr, ptr %shape
  call void @llvm.memcpy.p0.p0.i32(ptr %lengths, ptr %theirs, i32 %bytes, i1 false)
  %following = add i64 %at, 1
  %more = icmp ult i64 %following, %count
  br i1 %more, label %next, label %end
end:
  ret void
}}
declare void @llvm.memcpy.p0.p0.i32(ptr, ptr, i32, i1)"""
_survey = native.compiled(_SURVEY, native.POINTER, native.POINTER, native.COUNT)


def survey(arrays: Sequence[Any]) -> tuple[Hashable, list[int]]:
    # Pending readers matter as well as writers. Waiting array by array costs a thread switch each.
    mx.nd.waitall()
    count = len(arrays)
    handles, forms = (ctypes.c_int64 * count)(), (ctypes.c_char * (64 * count))()
    struct.pack_into(f"{count}q", handles, 0, *[array.handle.value for array in arrays])
    _survey(handles, forms, count)
    return forms.raw, handles[:]


def flaws(array: Any) -> str:
    is_usual = array.stype == "default" and array.ctx.device_type.startswith("cpu")
    return f", with {array.stype} storage on {array.ctx}" * (
        not is_usual or array.ndim > _MOST_AXES
    )


def note_written(arrays: Sequence[Any]) -> None:
    """MXNet keeps no count of writes."""
