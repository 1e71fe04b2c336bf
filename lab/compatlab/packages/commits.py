"""The old form of `repositories.Repositories.commits_between`."""

from compatlab.packages.repositories import Commit
from compatlab.packages.services import Services


def between(context: Services, url: str, first: str, last: str) -> list[Commit]:
    return context.repositories.commits_between(url, first, last)
