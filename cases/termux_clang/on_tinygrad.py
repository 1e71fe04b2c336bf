"""Load bf16 weights through tinygrad and cast them straight to float16."""

import tinygrad_device
import weights
from tinygrad import dtypes
from tinygrad.nn.state import safe_load

device = tinygrad_device.choose()
stored = safe_load(weights.write())["weight"].to(device)
weights.check(stored.cast(dtypes.float16).realize().cast(dtypes.float32).tolist())
