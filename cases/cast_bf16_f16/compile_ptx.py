"""Is the cast in the PTX for this architecture? NVRTC can say so without a GPU."""

import os
import re
import sys

import library

import refrt
from refrt.backends.cuda import CudaCpp, Nvrtc

dialect = CudaCpp()
if sys.argv[1:] == ["naive"]:
    source = library.guarded(dialect, library.GUARDS["cuda"])
else:
    source = dialect.render(library.cast(refrt.bf16, refrt.f16))

# Only a compute_NN gives PTX, so sm_NN is taken as the same generation.
arch = os.environ.get("COMPATLAB_OPT_ARCH", "compute_75").replace("sm_", "compute_")
kernels = re.findall(r"\.entry (\w+)", Nvrtc(arch).compile(source).decode())
print(f"{arch}: {', '.join(kernels)}")
assert "cast_bf16_f16" in kernels, "the PTX has no kernel cast_bf16_f16"
