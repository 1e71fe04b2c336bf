"""OpenCL C 1.2, through pyopencl."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, ClassVar

from refrt.device import Description, Device, Options, Runner, binding, choose_adapter
from refrt.errors import CompileError, DeviceUnavailable, LaunchError, LoadError
from refrt.ir import Launch
from refrt.render import FLOAT_ATOMIC, Dialect

__all__ = ["OpenCl", "OpenClC"]

_SWAP_LOOP = """\
uint {result}_old, {result}_seen = atomic_or(&{0}[{1}], 0u);
do {{
  {result}_old = {result}_seen;
  {result}_seen = atomic_cmpxchg(&{0}[{1}], {result}_old, as_uint(as_float({result}_old) + {2}));
}} while ({result}_seen != {result}_old);
float {result} = as_float({result}_old);"""


class OpenClC(Dialect):
    header = "#pragma OPENCL FP_CONTRACT OFF\n"
    native: ClassVar[Mapping[str, Mapping[str, str]]] = {
        "f16": {
            "f16_to_f32": "ushort h = bits;\nreturn as_uint(vload_half(0, (half *)&h));",
            "f32_to_f16": "ushort h;\nvstore_half_rte(as_float(bits), 0, (half *)&h);\nreturn h;",
        },
        FLOAT_ATOMIC: {"atomic_add": "atomic_add((volatile local float *)&{0}[{1}], {2})"},
    }
    templates: ClassVar[Mapping[str, str]] = {
        **Dialect.templates,
        "bitcast": "as_{type}({0})",
        "barrier": "barrier(CLK_LOCAL_MEM_FENCE);",
        "atomic_add.u32": "atomic_add(&{0}[{1}], {2})",
        "atomic_add.f32": _SWAP_LOOP,
    }

    def entry(self, launch: Launch, body: str) -> str:
        buffers = ", ".join(f"global uint *{name}" for name in launch.buffer_names())
        shared = "".join(
            f"  local uint {n}[{size}];\n" for n, size in launch.shared_sizes().items()
        )
        return (
            f"kernel __attribute__((reqd_work_group_size({launch.group_size}, 1, 1)))\n"
            f"void {launch.name}({buffers}) {{\n{shared}"
            f"  uint global_id = get_global_id(0), local_id = get_local_id(0);\n{body}\n}}\n"
        )


class OpenCl(Device):
    name = "opencl"
    dialect = OpenClC()

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._cl = cl = binding("pyopencl", "pyopencl")
        try:
            devices = [device for each in cl.get_platforms() for device in self._devices(each)]
            devices.sort(key=self._is_software)
            names = [f"{device.name} ({device.platform.name})" for device in devices]
            self._device = devices[choose_adapter("OpenCL", names, options.adapter)]
            self._context = cl.Context([self._device])
            self._queue = cl.CommandQueue(self._context)
        except cl.Error as error:
            raise DeviceUnavailable(f"found no working OpenCL driver: {error}") from None

    def describe(self) -> Description:
        device = self._device
        extensions = device.extensions.split()
        advertised = {
            "version": device.version.strip(),
            "denormals": bool(device.single_fp_config & self._cl.device_fp_config.DENORM),
            "f16": "cl_khr_fp16" in extensions,
            "bf16": "cl_intel_bfloat16_conversions" in extensions,
            "float_atomics": "cl_ext_float_atomics" in extensions,
            "max_group_size": device.max_work_group_size,
        }
        driver = f"{device.platform.name} {device.driver_version}"
        kind = "software" if self._is_software(device) else "hardware"
        return Description(device.name.strip(), driver, kind, advertised)

    def load(self, binary: bytes, launch: Launch) -> Runner:
        cl = self._cl
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", cl.CompilerWarning)
                program = cl.Program(self._context, binary.decode()).build(cache_dir=False)
        except cl.Error as error:
            raise CompileError("clBuildProgram", str(error)) from None
        try:
            return partial(self._run, cl.Kernel(program, launch.name), launch)
        except cl.Error as error:
            raise LoadError(f"can't load the kernel {launch.name}: {error}") from None

    def _run(self, kernel: Any, launch: Launch, buffers: Sequence[bytearray]) -> None:
        cl = self._cl
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
        try:
            memory = [cl.Buffer(self._context, flags, hostbuf=data) for data in buffers]
            kernel.set_args(*memory)
            items = launch.groups * launch.group_size
            cl.enqueue_nd_range_kernel(self._queue, kernel, (items,), (launch.group_size,)).wait()
            for data, buffer in list(zip(buffers, memory))[len(launch.inputs) :]:
                cl.enqueue_copy(self._queue, data, buffer, is_blocking=True)
        except cl.Error as error:
            raise LaunchError(f"{launch.name}: {error}") from None

    def _devices(self, platform: Any) -> list[Any]:
        """A driver that is installed for absent hardware must not hide the others."""
        try:
            return list(platform.get_devices())
        except self._cl.Error:
            return []

    def _is_software(self, device: Any) -> bool:
        return bool(device.type & self._cl.device_type.CPU) or "llvmpipe" in device.name
