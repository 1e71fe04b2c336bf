"""Metal, on a Mac."""

import os
import sys

from compatlab import host
from compatlab.agent.macho import linked_sdk
from compatlab.devices.gpu import Gpu
from compatlab.model.availability import Capability, Unavailable
from compatlab.model.outcome import Needs
from compatlab.model.status import Reason
from compatlab.toolchains.site import Site


class Metal(Gpu):
    binding = ("pyobjc-framework-Metal",)

    def binding_for(self, site: Site, needs: Needs) -> tuple[str, ...]:
        if site.info.facts["os"] != "macos":
            summary = _needs_a_mac(site, dict(needs.options).get("adapter"))
            raise Unavailable(Reason.NO_HARDWARE, summary)
        return self.binding

    def capabilities(self, name: str, here: Site) -> list[Capability]:
        if here.info.facts["os"] != "macos":
            return [Capability(name, "absent", _needs_a_mac(here, None))]
        python = os.path.realpath(sys.executable)
        sdk = linked_sdk(python, host.arch())
        detail = f"{python}: SDK {sdk or 'unknown'}"
        return [
            Capability(name, "present", here.info.facts.get("cpu", "an unknown chip")),
            Capability(f"{name}: SDK", "present" if sdk else "absent", detail),
            _offline_compiler(),
        ]


def _offline_compiler() -> Capability:
    if path := host.output_of(["xcrun", "--sdk", "macosx", "--find", "metal"]):
        return Capability("xcrun metal", "present", path.strip())
    detail = "not found; only scripts that compile kernels ahead of time need it"
    return Capability("xcrun metal", "absent", detail, "install Xcode's Metal toolchain")


def _needs_a_mac(site: Site, adapter: str | None) -> str:
    facts = site.info.facts
    kind = " ".join(facts[key] for key in ("os", "arch", "cpu") if key in facts)
    found = f"found {kind}" if site.is_host else f"{site.name} is {kind}"
    return f"needs a Mac{f' with an {adapter}' if adapter else ''}; {found}"
