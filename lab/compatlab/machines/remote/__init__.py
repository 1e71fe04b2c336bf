"""What a container and a machine behind ssh share: their own tools, and packages sent from here."""

from compatlab.machines.remote.environment import prepare_on
from compatlab.machines.remote.site import UNFIT_PYTHON, Delivered, Parcel, Site, Survey

__all__ = ["UNFIT_PYTHON", "Delivered", "Parcel", "Site", "Survey", "prepare_on"]
