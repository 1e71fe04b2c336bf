"""From how processes ended to a status, a signature, a verdict and an exit code. All pure."""

from compatlab.judge.exit import exit_code
from compatlab.judge.result import Judged, Origin, judge

__all__ = ["Judged", "Origin", "exit_code", "judge"]
