"""Metal, on a Mac."""

import os
import sys

from compatlab import host
from compatlab.devices.gpu import Api
from compatlab.model.availability import Finding, Unavailable
from compatlab.model.outcome import Needs
from compatlab.model.status import Reason
from compatlab.packages.context import Context
from compatlab.toolchains.macho import linked_sdk

_API = Api(binding=("pyobjc-framework-Metal",))

attach = _API.attach


def requirements(needs: Needs) -> tuple[str, ...]:
    if needs.platform == "host" and host.system() != "macos":
        raise Unavailable(Reason.NO_HARDWARE, _lack(dict(needs.options).get("adapter")))
    return _API.requirements(needs)


def findings(context: Context) -> list[Finding]:
    if host.system() != "macos":
        return [Finding("metal", "absent", _lack(None))]
    python = os.path.realpath(sys.executable)
    sdk = linked_sdk(python, host.arch())
    found = [
        Finding("metal", "present", host.facts().get("cpu", "an unknown chip")),
        Finding("metal: SDK", "present" if sdk else "absent", f"{python}: SDK {sdk or 'unknown'}"),
    ]
    if compiler := host.output_of(["xcrun", "--sdk", "macosx", "--find", "metal"]):
        return [*found, Finding("xcrun metal", "present", compiler.strip())]
    detail = "not found; refrt compiles at run time, and only METAL_XCODE=1 in tinygrad needs it"
    return [*found, Finding("xcrun metal", "absent", detail, "install Xcode's Metal toolchain")]


def _lack(adapter: str | None) -> str:
    facts = host.facts()
    here = " ".join(facts[key] for key in ("os", "arch", "cpu") if key in facts)
    return f"needs a Mac{f' with an {adapter}' if adapter else ''}; found {here}"
