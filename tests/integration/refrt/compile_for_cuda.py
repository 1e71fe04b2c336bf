"""Puts each kind of kernel through NVRTC down to machine code, and says which features fail."""

import itertools

from refrt import Tensor, f32, probes
from refrt.backends.cuda import CudaCpp, Nvrtc
from refrt.backends.interp import Interpreter
from refrt.device import Options
from refrt.dtypes import DTYPES


class Checked(Interpreter):
    """The interpreter gives the answers; NVRTC only has to accept the source."""

    def __init__(self, arch):
        super().__init__(Options())
        self.compiler = Nvrtc(arch)

    def run(self, kernel, inputs, native=()):
        assert self.compiler.compile(CudaCpp().render(kernel, native)).startswith(b"\x7fELF")
        return super().run(kernel, inputs)


for arch in ("sm_75", "sm_90"):
    device = Checked(arch)
    lacking = []
    for feature in probes.NATIVE:
        assert probes.passes(feature, device.run), feature
        if not probes.passes(feature, lambda *call, d=device, f=feature: d.run(*call, [f])):
            lacking.append(feature)
    print(arch, "lacks", ", ".join(lacking) or "nothing")

for source, result in itertools.permutations(DTYPES.values(), 2):
    Tensor([1, 2, 3], source, device).cast(result)
matrix = Tensor([[1, 2], [3, 4]], f32, device)
(-matrix @ abs(matrix)).softmax()
