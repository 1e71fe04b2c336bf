"""The Metal Shading Language, through PyObjC. It has not yet run on Apple hardware."""

from __future__ import annotations

import ctypes
import platform
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, ClassVar

from refrt.device import Description, Device, Options, Runner, binding, choose_adapter
from refrt.errors import CompileError, DeviceUnavailable, LaunchError, LoadError, UsageError
from refrt.ir import Launch
from refrt.render import FLOAT_ATOMIC, Dialect

__all__ = ["Metal", "Msl"]

# Always stated, because Metal's own default follows the SDK that Python was linked with.
_DEFAULT_LANGUAGE = "3.0"
_CORE_GRAPHICS = "/System/Library/Frameworks/CoreGraphics.framework/CoreGraphics"
_FAMILIES = [*(f"Apple{number}" for number in range(7, 12)), "Mac2", "Metal3", "Metal4"]
_SWAP_LOOP = """\
{space} atomic_uint *{result}_word = ({space} atomic_uint *)&{0}[{1}];
uint {result}_old = atomic_load_explicit({result}_word, memory_order_relaxed);
while (!atomic_compare_exchange_weak_explicit(
    {result}_word, &{result}_old, as_type<uint>(as_type<float>({result}_old) + {2}),
    memory_order_relaxed, memory_order_relaxed)) {{}}
float {result} = as_type<float>({result}_old);"""
_FETCH_ADD = (
    "atomic_fetch_add_explicit(({space} atomic_{type} *)&{0}[{1}], {2}, memory_order_relaxed)"
)


def _conversions(name: str, type: str) -> dict[str, str]:
    return {
        f"{name}_to_f32": f"return as_type<uint>(float(as_type<{type}>(ushort(bits))));",
        f"f32_to_{name}": f"return as_type<ushort>({type}(as_type<float>(bits)));",
    }


class Msl(Dialect):
    header = "#include <metal_stdlib>\nusing namespace metal;\n"
    spaces = ("device", "threadgroup")
    types: ClassVar[Mapping[str, str]] = {**Dialect.types, "bool": "bool"}
    native: ClassVar[Mapping[str, Mapping[str, str]]] = {
        "f16": _conversions("f16", "half"),
        "bf16": _conversions("bf16", "bfloat"),
        FLOAT_ATOMIC: {"atomic_add": _FETCH_ADD},
    }
    templates: ClassVar[Mapping[str, str]] = {
        **Dialect.templates,
        "and.bool": "{0} && {1}",
        "or.bool": "{0} || {1}",
        "bitcast": "as_type<{type}>({0})",
        "barrier": "threadgroup_barrier(mem_flags::mem_threadgroup);",
        "atomic_add.u32": _FETCH_ADD,
        "atomic_add.f32": _SWAP_LOOP,
    }

    def entry(self, launch: Launch, body: str) -> str:
        buffers, shared = enumerate(launch.buffer_names()), enumerate(launch.shared_sizes())
        parameters = [
            *(f"device uint *{name} [[buffer({at})]]" for at, name in buffers),
            *(f"threadgroup uint *{name} [[threadgroup({at})]]" for at, name in shared),
            "uint global_id [[thread_position_in_grid]]",
            "uint local_id [[thread_position_in_threadgroup]]",
        ]
        return f"kernel void {launch.name}({', '.join(parameters)}) {{\n{body}\n}}\n"


def _text(error: Any) -> str:
    return "Metal gave no reason" if error is None else str(error.localizedDescription())


class Metal(Device):
    """`api` is PyObjC's module and `gpu` the MTLDevice.

    A call with an error argument takes None for it and returns a pair. Only its first half tells
    failure, since a valid library can come with warnings.
    """

    name = "metal"
    dialect = Msl()

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        if platform.system() != "Darwin":
            raise DeviceUnavailable(f"Metal needs macOS, and this is {platform.system()}")
        self.api = api = binding("Metal", "pyobjc-framework-Metal")
        self.language = options.language or _DEFAULT_LANGUAGE
        self._version = getattr(api, f"MTLLanguageVersion{self.language.replace('.', '_')}", None)
        if self._version is None:
            raise UsageError(f"Metal has no language version {self.language!r}; 3.1 is one")
        ctypes.CDLL(_CORE_GRAPHICS)  # without it, a command-line program gets no default device
        default = None if options.adapter else api.MTLCreateSystemDefaultDevice()
        gpus = list(api.MTLCopyAllDevices() or ()) if default is None else [default]
        names = [str(gpu.name()) for gpu in gpus]
        self.gpu = gpus[choose_adapter("Metal", names, options.adapter)]
        self._queue = self.gpu.newCommandQueue()
        if self._queue is None:
            raise DeviceUnavailable("the Metal device gives no command queue")

    def describe(self) -> Description:
        known = {name: getattr(self.api, f"MTLGPUFamily{name}", None) for name in _FAMILIES}
        advertised = {
            "families": [name for name, n in known.items() if n and self.gpu.supportsFamily_(n)],
            "language": self.language,
            "threadgroup_memory": int(self.gpu.maxThreadgroupMemoryLength()),
        }
        name = str(self.gpu.name())
        kind = "virtual" if "paravirtual" in name.lower() else "hardware"
        # The kernel's release, because macOS calls itself 10.16 to a Python with an old SDK.
        return Description(name, f"Darwin {platform.release()}", kind, advertised)

    def library(self, source: str) -> Any:
        options = self.api.MTLCompileOptions.new()
        options.setLanguageVersion_(self._version)
        options.setFastMathEnabled_(False)
        library, error = self.gpu.newLibraryWithSource_options_error_(source, options, None)
        if library is None:
            raise CompileError(f"Metal {self.language}'s compiler", _text(error))
        return library

    def load(self, binary: bytes, launch: Launch) -> Runner:
        return self.look_up(self.library(binary.decode()), launch)

    def look_up(self, library: Any, launch: Launch) -> Runner:
        function = library.newFunctionWithName_(launch.name)
        if function is None:
            names = ", ".join(sorted(map(str, library.functionNames())))
            raise LoadError(f"can't load the kernel {launch.name}: the library has only {names}")
        pipeline, error = self.gpu.newComputePipelineStateWithFunction_error_(function, None)
        if pipeline is None:
            raise CompileError(f"Metal's pipeline for {launch.name}", _text(error))
        if launch.group_size > (most := pipeline.maxTotalThreadsPerThreadgroup()):
            raise LoadError(f"{launch.name} needs {launch.group_size} threads; Metal has {most}")
        return partial(self._run, pipeline, launch)

    def _run(self, pipeline: Any, launch: Launch, buffers: Sequence[bytearray]) -> None:
        api = self.api
        mode = api.MTLResourceStorageModeShared
        memory = [
            self.gpu.newBufferWithBytes_length_options_(bytes(data), len(data), mode)
            for data in buffers
        ]
        if any(buffer is None for buffer in memory):
            raise LaunchError(f"{launch.name}: Metal can't allocate its buffers")
        commands = self._queue.commandBuffer()
        encoder = commands.computeCommandEncoder()
        encoder.setComputePipelineState_(pipeline)
        for at, buffer in enumerate(memory):
            encoder.setBuffer_offset_atIndex_(buffer, 0, at)
        for at, words in enumerate(launch.shared):
            # Metal wants a multiple of 16 bytes.
            encoder.setThreadgroupMemoryLength_atIndex_(16 * -(-words // 4), at)
        encoder.dispatchThreadgroups_threadsPerThreadgroup_(
            api.MTLSize(launch.groups, 1, 1), api.MTLSize(launch.group_size, 1, 1)
        )
        encoder.endEncoding()
        commands.commit()
        commands.waitUntilCompleted()
        if commands.status() != api.MTLCommandBufferStatusCompleted:
            raise LaunchError(f"{launch.name}: {_text(commands.error())}")
        for data, buffer in list(zip(buffers, memory))[len(launch.inputs) :]:
            data[:] = buffer.contents().as_buffer(len(data))
