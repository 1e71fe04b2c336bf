"""A strict stand-in for PyObjC's Metal module, for machines that are no Mac.

It has only the selectors that refrt may send, checks their order and arguments as Metal's
validation layer would, and really builds and runs the source, as C++ on the CPU.
"""

import ctypes
import platform
import re
import subprocess
import sys
import tempfile
import threading
from collections import namedtuple
from pathlib import Path
from types import SimpleNamespace

HEADERS = Path(__file__).parents[1] / "integration" / "refrt" / "metal_on_cpu"
CONSTANTS = {
    "MTLLanguageVersion3_0": 3 << 16,
    "MTLLanguageVersion3_1": (3 << 16) + 1,
    "MTLGPUFamilyApple7": 1007,
    "MTLGPUFamilyApple9": 1009,
    "MTLGPUFamilyMetal3": 5001,
    "MTLResourceStorageModeShared": 0,
    "MTLCommandBufferStatusCompleted": 4,
    "MTLCommandBufferStatusError": 5,
}
Size = namedtuple("Size", "width height depth")
Function = namedtuple("Function", "call bindings")
Barrier = ctypes.CFUNCTYPE(None)

_KERNEL = re.compile(r"kernel void (\w+)\((.*)\) \{")
_PARAMETER = re.compile(r"(.+?) ?\w+ \[\[(\w+)(?:\((\d+)\))?\]\](?:, |$)")
_IDS = {"thread_position_in_grid": "id", "thread_position_in_threadgroup": "id % size"}


def error(text):
    return SimpleNamespace(localizedDescription=lambda: text)


class CompileOptions:
    version = None
    fast_math = True

    @classmethod
    def new(cls):
        return cls()

    def setLanguageVersion_(self, version):
        self.version = version

    def setFastMathEnabled_(self, enabled):
        self.fast_math = enabled


class Library:
    def __init__(self, functions):
        self._functions = functions

    def functionNames(self):
        return list(self._functions)

    def newFunctionWithName_(self, name):
        return self._functions.get(name)


class Pipeline:
    def __init__(self, function, most):
        self.function, self._most = function, most

    def maxTotalThreadsPerThreadgroup(self):
        return self._most


class Buffer:
    def __init__(self, data, queue):
        self.memory, self._queue = ctypes.create_string_buffer(data, len(data)), queue

    def contents(self):
        assert not self._queue.busy, "a buffer is read before its commands have completed"
        return SimpleNamespace(as_buffer=lambda size: memoryview(self.memory).cast("B")[:size])


class Encoder:
    def __init__(self):
        self.pipeline, self.bound, self.grid, self.ended = None, {}, None, False

    def setComputePipelineState_(self, pipeline):
        self.pipeline = pipeline

    def setBuffer_offset_atIndex_(self, buffer, offset, index):
        assert offset == 0 and not self.grid
        self.bound["buffer", index] = buffer.memory

    def setThreadgroupMemoryLength_atIndex_(self, length, index):
        assert length % 16 == 0 and not self.grid
        self.bound["threadgroup", index] = ctypes.create_string_buffer(b"\xa5" * length, length)

    def dispatchThreadgroups_threadsPerThreadgroup_(self, groups, threads):
        assert not self.ended and groups[1:] == threads[1:] == (1, 1)
        assert (
            groups.width > 0 and 0 < threads.width <= self.pipeline.maxTotalThreadsPerThreadgroup()
        )
        assert set(self.bound) == set(self.pipeline.function.bindings), "an argument is not bound"
        self.grid = groups.width, threads.width

    def endEncoding(self):
        self.ended = True


class CommandBuffer:
    def __init__(self, queue):
        self._queue, self._encoder, self._status = queue, Encoder(), 0

    def computeCommandEncoder(self):
        return self._encoder

    def commit(self):
        assert self._encoder.ended, "commit comes before endEncoding"
        self._queue.busy = True

    def waitUntilCompleted(self):
        assert self._queue.busy, "the wait comes before commit, and would never end"
        self._status = CONSTANTS[
            f"MTLCommandBufferStatus{'Error' if self._queue.fault else 'Completed'}"
        ]
        if not self._queue.fault:
            _dispatch(self._encoder)
        self._queue.busy = False

    def status(self):
        return self._status

    def error(self):
        return self._queue.fault and error(self._queue.fault)


class Queue:
    busy = False
    fault = None

    def commandBuffer(self):
        return CommandBuffer(self)


class Gpu:
    pipeline_error = None
    most_threads = 1024

    def __init__(self, clang, name="Test double"):
        self._clang, self._name, self.queue = clang, name, Queue()

    def name(self):
        return self._name

    def supportsFamily_(self, family):
        return family != CONSTANTS["MTLGPUFamilyApple9"]

    def maxThreadgroupMemoryLength(self):
        return 32768

    def newCommandQueue(self):
        return self.queue

    def newBufferWithBytes_length_options_(self, data, length, options):
        assert len(data) == length > 0 and options == CONSTANTS["MTLResourceStorageModeShared"]
        return Buffer(data, self.queue)

    def newLibraryWithSource_options_error_(self, source, options, out):
        assert out is None and isinstance(source, str)
        assert options.version and not options.fast_math
        return _build(
            self._clang, source, (options.version >> 16) * 100 + options.version % 16 * 10
        )

    def newComputePipelineStateWithFunction_error_(self, function, out):
        assert out is None and function is not None
        if self.pipeline_error:
            return None, error(self.pipeline_error)
        return Pipeline(function, self.most_threads), None


def _build(clang, source, version):
    """Give each kernel that survives the preprocessor an entry that binds as its attributes say."""
    command = [*clang, "-x", "c++", "-std=c++14", f"-I{HEADERS}", f"-D__METAL_VERSION__={version}"]
    command += ["-O1", "-ffp-contract=off", "-fno-strict-aliasing", "-Wno-unknown-attributes", "-"]
    command += ["-mf16c" if platform.machine() == "x86_64" else "-mno-outline-atomics"]
    kernels = {name: _PARAMETER.findall(text) for name, text in _KERNEL.findall(source)}
    source = source.replace("[[threadgroup(", "[[slot(")  # here the word itself is a macro
    kept = source
    if "#if" in source:
        kept = subprocess.run([*command, "-E"], input=source, text=True, capture_output=True).stdout
    bindings = {}
    for name, parameters in kernels.items():
        if f"void {name}(" not in kept:
            continue
        bindings[name] = [(kind, int(index)) for _, kind, index in parameters if index]
        arguments = [
            f"({type_})memory[{bindings[name].index((kind, int(index)))}]" if index else _IDS[kind]
            for type_, kind, index in parameters
        ]
        source += (
            f'extern "C" void run_{name}(unsigned long *memory, uint id, uint end, uint size,'
            " void (*barrier)()) { wait_for_group = barrier;"
            f" for (; id < end; id++) {name}({', '.join(arguments)}); }}\n"
        )
    with tempfile.TemporaryDirectory() as folder:
        command += ["-shared", "-fPIC", "-o", f"{folder}/library"]
        command += ["-nostdlib"] * (sys.platform != "darwin")
        done = subprocess.run(command, input=source, text=True, capture_output=True)
        if done.returncode:
            return None, error(done.stderr)
        code = ctypes.CDLL(f"{folder}/library")
    functions = {name: Function(code[f"run_{name}"], bound) for name, bound in bindings.items()}
    return Library(functions), error("warning: a valid library can come with one")


def _dispatch(encoder):
    function, (groups, size) = encoder.pipeline.function, encoder.grid
    addresses = [ctypes.addressof(encoder.bound[key]) for key in function.bindings]
    memory = (ctypes.c_ulong * len(addresses))(*addresses)
    if not any(kind == "threadgroup" for kind, _ in function.bindings):
        function.call(memory, 0, groups * size, size, None)
        return
    barrier = Barrier(threading.Barrier(size).wait)
    for first in range(0, groups * size, size):
        threads = [
            threading.Thread(target=function.call, args=(memory, item, item + 1, size, barrier))
            for item in range(first, first + size)
        ]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()


def install(patch, *gpus, default=True):
    """Make this process look like a Mac with these GPUs."""
    loaded, load = [], ctypes.CDLL

    def load_library(path):
        return loaded.append(path) if str(path).startswith("/System/Library/") else load(path)

    def default_device():
        assert any(path.endswith("/CoreGraphics") for path in loaded), "CoreGraphics comes first"
        return gpus[0] if default and gpus else None

    module = SimpleNamespace(
        **CONSTANTS,
        MTLSize=Size,
        MTLCompileOptions=CompileOptions,
        MTLCreateSystemDefaultDevice=default_device,
        MTLCopyAllDevices=lambda: list(gpus),
    )
    patch.setitem(sys.modules, "Metal", module)
    patch.setattr(
        "refrt.backends.metal.platform",
        SimpleNamespace(system=lambda: "Darwin", release=lambda: "24.1.0"),
    )
    patch.setattr("refrt.backends.metal.ctypes", SimpleNamespace(CDLL=load_library))
