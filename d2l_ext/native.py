"""Turn LLVM's assembly language into a function on this processor."""

import ctypes
import functools
from typing import Any

from llvmlite import binding as llvm

POINTER, COUNT = ctypes.c_void_p, ctypes.c_int64


@functools.cache
def processor() -> tuple[str, str]:
    """Its name and its features."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


@functools.lru_cache(maxsize=1024)
def compiled(source: str, *argument_types: type) -> Any:
    """The source's `void @kernel`. A call releases Python's lock."""
    name, features = processor()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    machine = target.create_target_machine(name, features, opt=2, jit=True)
    module = llvm.parse_assembly(source)
    module.verify()  # raises, where compiling a faulty module would end the process
    engine = llvm.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    kernel = ctypes.CFUNCTYPE(None, *argument_types)(engine.get_function_address("kernel"))
    kernel.engine = engine  # type: ignore[attr-defined]  # it owns the machine code
    return kernel
