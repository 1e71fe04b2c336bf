"""CUDA, which has no stand-in."""

from compatlab.incell.survey import nvidia_node
from compatlab.model.outcome import Needs
from compatlab.model.status import Reason
from compatlab.provision.context import Context
from compatlab.provision.devices.gpu import Api
from compatlab.provision.failures import Unavailable
from compatlab.provision.finding import Finding

_ABSENT = "needs an NVIDIA GPU and its driver, and this machine shows none"
_API = Api(
    binding=("cuda-bindings>=13", "nvidia-cuda-nvrtc>=13"),
    inherited=("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "CUDA_HOME", "CUDA_PATH"),
)

attach = _API.attach


def requirements(needs: Needs) -> tuple[str, ...]:
    """Declines before the binding, a large download, is fetched in vain."""
    if needs.platform == "host" and not nvidia_node():
        raise Unavailable(Reason.NO_HARDWARE, _ABSENT)
    return _API.requirements(needs)


def findings(context: Context) -> list[Finding]:
    if node := nvidia_node():
        return [Finding("cuda", "present", f"a GPU driver is at {node}")]
    return [Finding("cuda", "absent", f"{_ABSENT}; the compile-only subjects need neither")]
