"""What a script that floods or hangs costs the lab."""

from pathlib import Path

from bench.timing import COMPATLAB, Row, with_peak_memory, write_lab
from compatlab.store import Store

FLOOD = "import sys\nfor _ in range(1024):\n    sys.stdout.write(('x' * 1023 + '\\n') * 1024)\n"
DEAF = (
    "import signal, time\nsignal.pthread_sigmask(signal.SIG_BLOCK, range(1, 32))\ntime.sleep(60)\n"
)
LIMIT = 2


def measure(folder: Path, rounds: int) -> list[Row]:
    write_lab(folder, FLOOD, {}, 'fail_on = "ERROR - Failed"')
    seconds, memory = with_peak_memory([COMPATLAB, "run"], folder)
    write_lab(folder, DEAF, {}, f"timeout = {LIMIT}")
    with_peak_memory([COMPATLAB, "run"], folder, code=1)
    (result,) = Store(folder / "reports").latest().results
    late = result.seconds / result.attempts - LIMIT  # a surprise runs again, to confirm it
    return [
        Row(
            "1 GiB of output, searched for `fail_on`",
            f"{memory:.0f} MB in the largest process, {seconds:.1f} s",
            "300 MB",
            memory <= 300,
        ),
        Row(
            "a script that blocks every signal",
            f"gone {late:.1f} s after its limit",
            "3 s",
            late <= 3,
        ),
    ]
