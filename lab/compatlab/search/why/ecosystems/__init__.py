"""The places that a search's packages come from, each behind the protocol `Ecosystem`."""

from compatlab import toolchains
from compatlab.search.why.ecosystems.base import Ecosystem
from compatlab.search.why.ecosystems.existing import OverExisting
from compatlab.search.why.ecosystems.projects import Projects
from compatlab.search.why.setups import Setups


def ecosystem_for(setups: Setups) -> Ecosystem:
    """Return the ecosystem of a script's language. That of Python includes conda's packages."""
    return (
        Projects(setups) if toolchains.language_of(setups.subject.script) else OverExisting(setups)
    )
