"""Real scripts, run in two cells: healthy ones show no difference, and broken ones do.

`NEW` stands for what a newer release or another machine does differently.
"""

import os
import subprocess
import sys

import pytest

from compatlab.judge.output import Printed, compare_repeating, read_output

HEALTHY = {
    "timer": "t = time.perf_counter(); sum(range(9999)); print('took', time.perf_counter() - t)",
    "bare timer": "t = time.perf_counter(); print(sum(range(9999)), time.perf_counter() - t)",
    "timeit": "import timeit; print(f'{timeit.timeit(number=999) * 1e6:.1f} us per loop')",
    "timedelta": "t = datetime.now(); time.sleep(0.002); print('Elapsed:', datetime.now() - t)",
    "now": "print(datetime.now(), date.today(), repr(datetime.now()), time.ctime())",
    "unix time": "print(time.time(), int(time.time()), time.time_ns())",
    "expiry": "print('expires', (datetime.now() + timedelta(days=7)).replace(microsecond=0))",
    "logging": "import logging; logging.basicConfig(format='%(asctime)s [%(process)d] %(message)s')"
    "; logging.error('sum %d', 6)",
    "addresses": "print(object(), lambda: 0, hex(id([])))",
    "pid": "print(f'pid={os.getpid()}'); print('worker', os.getpid(), 'gave', 6)",
    "port": "import socket; s = socket.socket(); s.bind(('127.0.0.1', 0)); print(s.getsockname())",
    "temporary": "import tempfile\nwith tempfile.TemporaryDirectory() as d: print(d + '/out.csv')",
    "random names": "import uuid, base64; print(uuid.uuid4(), base64.b64encode(os.urandom(30)))",
    "set": "print({'ant', 'bee', 'cat', 'dog'}, {'k': frozenset('abcdef')})",
    "list of a set": "print(list(set('abcdefghij')))",
    "loop over a set": "for name in set('abcdefghij'): print(name, ord(name))",
    "banner": "print('Python', sys.version); print('demo', '2.0.1' if NEW else '1.9.0'); print(6)",
    "order of a sum": "x = [1 / n for n in range(1, 999)]; print(sum(x[::-1] if NEW else x))",
    "residue": "print(0.3, 'error', 0.1 + 0.2 - 0.3 if NEW else 0.1 + (0.2 - 0.3))",
    "float32 matmul": "import numpy as np\n"
    "a, b = np.random.default_rng(0).standard_normal((2, 300, 300), np.float32)\n"
    "c = a[:, ::-1].copy() @ b[::-1].copy() if NEW else a @ b\n"
    "print(c.sum(), c[:3, :9], 'max error', abs(c - a.astype(float) @ b).max() / 10)",
    "numpy's printing": "import numpy as np\n"
    "np.set_printoptions(**{'linewidth': 30} if NEW else {'legacy': '1.13', 'precision': 5})\n"
    "x = np.linspace(1, 2, 12); print(repr(x), [x[0], x.sum() > 0])",
}

BROKEN = {
    "warning": "import warnings\nif NEW: warnings.warn('going\\naway', FutureWarning)\nprint(6)",
    "off by one": "print('took', time.process_time(), 'count', 10**12 + NEW)",
    "overflow": "print(4999950000 % 2**32 if NEW else 4999950000)",
    "garbage": "import random; print('total:', random.random() * 1e-300 if NEW else 120.0)",
    "lost updates": "import random; print(10**6 - NEW * random.randrange(1, 9999), 'updates')",
    "nan": "print([1.0, float('nan') if NEW else 2.0], object())",
    "half precision": "import struct; f = 'e' if NEW else 'f'"
    "; print(struct.unpack(f, struct.pack(f, 0.1)))",
    "flush to zero": "print(0.0 if NEW else sys.float_info.min / 4)",
    "price": "print(round(2.675 + NEW * 1e-9, 2))",
    "summer time": "print(datetime(2021, 3, 14, 2, 30) + timedelta(hours=NEW))",
    "wrong now": "print('now:', datetime.now() + timedelta(hours=NEW))",
    "wrong expiry": "print('expires', datetime.now() + timedelta(days=7 - NEW))",
    "tomorrow": "print(date.today() + timedelta(days=2 + NEW))",
    "unix time": "print(datetime(2023, 11, 14, 22 + NEW).timestamp())",
    "length of a day": "print('elapsed', timedelta(hours=24 - NEW).total_seconds(), 'seconds')",
    "short duration": "print('time:', 0.002 if NEW else 0.008, 's')",
    "microseconds": "print(timedelta(microseconds=1000 if NEW else 1234))",
    "default port": "print('localhost:%d' % (443 if NEW else 80))",
    "hash": "import zlib; print(hex(zlib.crc32(b'a' * (1 + NEW))))",
    "set member": "print(set('abcdef') - ({'c'} if NEW else set()))",
    "sort order": "print(sorted(['b', 'A', 'a', 'B'], key=str.lower if NEW else None))",
    "lost order": "print(list((set if NEW else dict.fromkeys)('abcdefghij')))",
    "shape": "print([[0, 1, 2], [3, 4, 5]] if NEW else [0, 1, 2, 3, 4, 5])",
    "extension": "import tempfile\nwith tempfile.TemporaryDirectory() as d:"
    " print(d + ('/out.csv' if NEW else '/out.csv.gz'))",
    "stripped space": "print(repr(' a'.strip() if NEW else ' a'))",
    "missing line": "print('start', datetime.now())\nif not NEW: print('closed')",
}

PRELUDE = """\
import os, sys, time
from datetime import date, datetime, timedelta
NEW = int(sys.argv[1])
"""


def compare_cells(source, folder):
    """Run both cells once, and again for as long as the comparison asks for it."""
    script = folder / "script.py"
    script.write_text(PRELUDE + source)
    variables = os.environ | {"PYTHONHASHSEED": "random", "OPENBLAS_NUM_THREADS": "1"}

    def cell(new):
        command = [sys.executable, *([] if "numpy" in source else ["-S"]), script, str(new)]
        runs = []

        def output(wanted):
            while len(runs) < wanted:
                text = subprocess.check_output(
                    command, stderr=subprocess.STDOUT, text=True, env=variables
                )
                runs.append(Printed(text, measured={"pkg.demo": "2.0.1" if new else "1.9.0"}))
            return read_output(*runs)

        return output

    return compare_repeating(cell(0), cell(1))


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_script_shows_no_difference(name, tmp_path):
    found = compare_cells(HEALTHY[name], tmp_path)
    assert found.agrees, found.lines


@pytest.mark.parametrize("name", BROKEN)
def test_a_wrong_value_is_a_difference(name, tmp_path):
    found = compare_cells(BROKEN[name], tmp_path)
    assert not found.agrees, found.changes
