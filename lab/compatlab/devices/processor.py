"""`cpu` and `interp`, which every machine has."""

from msgspec.structs import replace

from compatlab.devices.base import Device, Environments
from compatlab.model.availability import Capability
from compatlab.model.outcome import Environment, Needs
from compatlab.toolchains.site import Site

_NO_DRIVER = "/dev/null/no-gpu-driver"
_HIDE_GPUS = {
    # HIP takes an empty value for none set. Ray fails at import if these two differ, and some of
    # its releases if ROCR_VISIBLE_DEVICES is set at all.
    "CUDA_VISIBLE_DEVICES": "-1",
    "HIP_VISIBLE_DEVICES": "-1",
    "ONEAPI_DEVICE_SELECTOR": "*:cpu",
    "OCL_ICD_VENDORS": _NO_DRIVER,
    "VK_DRIVER_FILES": _NO_DRIVER,
    "VK_ICD_FILENAMES": _NO_DRIVER,  # the same, for Vulkan loaders before 1.3.207
    "__EGL_VENDOR_LIBRARY_FILENAMES": _NO_DRIVER,
    "JAX_PLATFORMS": "cpu",  # TPUs have no variable of their own
}


class Processor(Device):
    is_gpu = False

    def requirements(self, site: Site, needs: Needs) -> tuple[str, ...]:
        return ()

    def add_to(
        self, environment: Environment, site: Site, needs: Needs, environments: Environments
    ) -> Environment:
        """Hide the GPUs from a cell that asks for the processor, as far as their drivers allow."""
        if not needs.device_named:
            return environment
        return replace(environment, variables=environment.variables | _HIDE_GPUS)

    def capabilities(self, name: str, here: Site) -> list[Capability]:
        facts = here.info.facts
        return [Capability(name, "present", facts.get("cpu", facts["arch"]))]
