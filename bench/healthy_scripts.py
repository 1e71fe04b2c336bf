"""Scripts for `bench.outputs`. Each is right everywhere, and prints something that is noise."""

PLAIN = {
    "timing": """
import time
start = time.perf_counter()
total = sum(n * n for n in range(200_000))
print(f"sum of squares: {total} (took {time.perf_counter() - start:.4f} s)")
print("elapsed", time.perf_counter() - start)
""",
    "bare_timing": """
import timeit
print(sorted([3, 1, 2]))
print(timeit.timeit("sorted(range(100))", number=500))
print(round(timeit.timeit("sorted(range(100))", number=2000), 3))
""",
    "clock": """
import datetime, time
print("started", datetime.datetime.now())
print(time.ctime(), int(time.time()))
print(datetime.date(2024, 2, 28) + datetime.timedelta(days=2))
""",
    "logging": """
import logging
logging.basicConfig(level=logging.INFO, format="%(asctime)s [%(process)d] %(message)s")
for step in range(3):
    logging.info("step %d gave %d", step, step**2)
""",
    "addresses": """
class Node: pass
print(Node(), object(), (n for n in "ab"), lambda: 0)
print(id(Node), hex(id([])))
""",
    "temporary": """
import os, tempfile
with tempfile.TemporaryDirectory() as folder, tempfile.NamedTemporaryFile(suffix=".csv") as file:
    file.write(b"a,b")
    file.flush()
    print("wrote", file.name, os.path.getsize(file.name), "bytes; folder", folder)
print(os.getcwd())
""",
    "sets": """
words = {"pear", "fig", "plum", "lime", "date", "kiwi"}
print(words)
print(list(words - {"fig"}))
for word in words:
    print(word, len(word))
""",
    "small_set": """
print(list({"left", "right"}))
print(hash("left") == hash("left"), hash("left"))
""",
    "identifiers": """
import os, secrets, threading, uuid
print("request", uuid.uuid4(), "token", secrets.token_hex(8))
print("pid", os.getpid(), "thread", threading.get_ident())
print(uuid.uuid5(uuid.NAMESPACE_DNS, "example.org"))
""",
    "port": """
import socket
with socket.socket() as server:
    server.bind(("127.0.0.1", 0))
    print("listening on", server.getsockname())
""",
    "threads": """
import random, sys, time
from concurrent.futures import ThreadPoolExecutor
def work(n):
    time.sleep(random.random() / 100)
    sys.stdout.write(f"worker {n} done\\n")
    return n * n
print(sum(ThreadPoolExecutor(4).map(work, range(4))))
""",
    "versions": """
import json, platform, sys
print(sys.version)
print("Python", platform.python_version(), sys.executable)
print(json.__file__)
print(json.dumps({"ok": True}))
""",
    "float_sum": """
import math
print(sum([0.1] * 10), sum(1 / n for n in range(1, 1000)))
print(math.fsum([0.1] * 10))
""",
}

WITH_NUMPY = {
    "scalars": """
import numpy as np
print("numpy", np.__version__)
values = np.arange(5.0)
print([values.mean(), values.argmax(), values.any()], {"max": values.max()})
""",
    "matmul32": """
import numpy as np
a = np.random.RandomState(0).rand(200, 200).astype("float32")
product = a @ a.T
print(product[:2, :4], product.sum(), float(product[7, 9]))
""",
    "solve": """
import numpy as np
state = np.random.RandomState(1)
a, b = state.rand(60, 60), state.rand(60)
x = np.linalg.solve(a, b)
print(x[:3].tolist())
print("residual:", np.linalg.norm(a @ x - b))
""",
    "inverse": """
import numpy as np
a = np.random.RandomState(2).rand(5, 5)
print(a @ np.linalg.inv(a))
""",
    "spectrum": """
import numpy as np
a = np.random.RandomState(3).rand(40, 40)
print(np.linalg.eigvalsh(a + a.T)[-3:].tolist(), np.linalg.svd(a)[1][0], np.linalg.det(a))
""",
    "fft": """
import numpy as np
signal = np.sin(np.linspace(0, 20, 64)).astype("float32")
print(np.abs(np.fft.rfft(signal))[:5].tolist())
print("max error", np.abs(np.fft.irfft(np.fft.rfft(signal.astype(float))) - signal).max())
""",
    "training": """
import time, numpy as np
state = np.random.RandomState(4)
x, w = state.randn(256, 16).astype("float32"), np.zeros(16, "float32")
y = x @ state.randn(16).astype("float32")
for epoch in range(4):
    start = time.time()
    w -= np.float32(0.1) * (x.T @ (x @ w - y)) / len(x)
    print(f"epoch {epoch} loss={((x @ w - y) ** 2).mean():.6f} {(time.time() - start) * 1e3:.2f}ms")
""",
}
