"""From what a cell asks for to the exact files that it gets, as uv would choose them."""

import contextlib
import copy
import tomllib
from datetime import UTC, datetime, time, timedelta
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from compatlab import axes
from compatlab.axes.package import is_path, is_url
from compatlab.model.availability import BuildFailed, Unavailable
from compatlab.model.case import digest
from compatlab.model.cell import without_credentials
from compatlab.model.outcome import Needs
from compatlab.model.status import Reason
from compatlab.packages import builds, index, sources, uv, uv_errors
from compatlab.packages.context import Context
from compatlab.packages.index_settings import index_config
from compatlab.packages.lock import BuildPlan, Cutoff, Lock, Package, Target, Toolchain
from compatlab.packages.uv_settings import Table

OFFLINE_NOTE = "the index was out of reach, so packages were resolved from the download cache"


def builds_from_source(needs: Needs) -> bool:
    """Whether the cell asks for a build, with `build`, a folder or the URL of a source."""
    direct = [value for _, value in needs.packages if is_path(value) or is_url(value)]
    direct += [value for _, value in needs.packages if value.startswith("~/")]
    direct += [url for each in needs.requires if (url := Requirement(each).url)]
    return bool(needs.build) or not all(map(sources.is_wheel, direct))


def resolve(context: Context, needs: Needs, target: Target, toolchain: Toolchain | None) -> Lock:
    """Asks the index on every run, so that no environment goes stale.

    `toolchain` is needed where `builds_from_source` says so.
    """
    key = (needs.packages, needs.requires, needs.build, needs.as_of, target)
    key_with_tools = ("lock", *key, toolchain and toolchain.identity)
    return context.once(
        key_with_tools, lambda: _Resolution(context, needs, target, toolchain).lock()
    )


class _Resolution:
    """One cell's requirements, as they are put to uv."""

    def __init__(
        self, context: Context, needs: Needs, target: Target, toolchain: Toolchain | None
    ) -> None:
        self.context, self.needs, self.target = context, needs, target
        self.config = index_config(context)
        self.tools = digest(target.identity, toolchain and toolchain.identity)[:12]
        self.measured: dict[str, str] = {}
        self.notes: list[str] = []
        self.axes = {name: self._axis(name, value) for name, value in needs.packages}
        required = [Requirement(each) for each in needs.requires]
        self.refrt = any(_name(each) == "refrt" for each in required)
        self.asked = [self._required(each) for each in required if _name(each) != "refrt"]
        self.asked += self.axes.values()
        self.forced = {canonicalize_name(name) for name in needs.build}
        self.asked += [Requirement(name) for name in sorted(self.forced - self._names())]
        from_source = {_name(it) for it in self.asked if it.url and not sources.is_wheel(it.url)}
        pins = {name: str(requirement) for name, requirement in self.axes.items()}
        requested = frozenset(self.forced | from_source)
        cache = context.cache.downloads("uv")
        if toolchain:  # uv would reuse what it built with another compiler or other pins
            releases = [pin for name, pin in pins.items() if not self.axes[name].url]
            cache = context.cache.downloads("builds") / digest(self.tools, releases)[:12]
        self.builds = BuildPlan(requested, toolchain, pins, self._cutoff(), cache)
        self.wanted = without_credentials(
            ", ".join(each.name if each.url else str(each) for each in self.asked)
        )

    def lock(self) -> Lock:
        packages = tuple(map(self._completed, self._packages())) if self.asked else ()
        for name in self.axes.keys() - {each.name for each in packages}:
            summary = f"what pkg.{name} points to is not the package {name}"
            raise Unavailable(Reason.NO_RELEASE, summary)
        unbuilt = [it for it in packages if it.needs_build and it.name not in self.builds.requested]
        compiled = {
            each.name: each.version
            for each in unbuilt
            if each.from_index and index.is_compiled(self.context, each.name, each.version)
        }
        if compiled:
            raise uv_errors.no_wheel(compiled)
        notes = tuple(dict.fromkeys(self.notes))
        return Lock(packages, self.refrt, self.builds, self.measured, notes)

    def _names(self) -> set[str]:
        return set(map(_name, self.asked))

    def _axis(self, name: str, value: str) -> Requirement:
        if value.startswith("file:") and sources.is_archive(value):
            value = str(index.local_path(value))
        if is_path(value) or value.startswith("~/"):
            return Requirement(f"{name} @ {self._snapshot(name, Path(value).expanduser())}")
        if is_url(value):
            url = sources.with_credentials(self.context, value)
            if not sources.is_archive(value):
                url = sources.pin_git_url(url)
                self.measured[f"source.{name}"] = sources.split_git_url(url)[1] or ""
            return Requirement(f"{name} @ {url}")
        if axes.split(f"pkg.{name}", value) is None:
            index.releases(self.context, name)  # if the index still fails, this says how
            summary = f"the index was out of reach at planning, so {name} {value} is not known"
            raise Unavailable(Reason.NETWORK, summary)
        return Requirement(f"{name}=={value}")

    def _required(self, requirement: Requirement) -> Requirement:
        if requirement.url and requirement.url.startswith("file:"):
            path = Path(str(index.local_path(requirement.url)))
            requirement.url = self._snapshot(_name(requirement), path)
        return requirement

    def _snapshot(self, name: str, path: Path) -> str:
        """The URL of a copy of a local project or archive."""
        made = sources.snapshot(self.context, path, self.tools)
        self.measured[f"source.{name}"] = made.state
        if made.left_out:
            more = f" and {len(made.left_out) - 5} more" if len(made.left_out) > 5 else ""
            self.notes.append(f"{name} was built without {', '.join(made.left_out[:5])}{more}")
        return made.path.as_uri()

    def _cutoff(self) -> Cutoff:
        """A date limits what is chosen freely. A release that is asked for by number is exempt."""
        if self.needs.as_of is None:
            return Cutoff()
        if self.needs.as_of == "release":
            dates = [_uploaded(self.context, name, value) for name, value in self.needs.packages]
            if not any(dates):
                return Cutoff()
            day = max(filter(None, dates)).date()
        else:
            day = datetime.fromisoformat(self.needs.as_of).date()
        exact = tuple(sorted({_name(each) for each in self.asked if _is_exact(each)}))
        return Cutoff(datetime.combine(day + timedelta(days=1), time(), UTC), exact)

    def _packages(self) -> list[Package]:
        """Resolves until every package that has an entry in `[tool.uv.sources]` comes from there.

        uv applies such an entry only to a direct requirement, so a dependency is made one.
        """
        self._check_main_index()
        while True:
            done = self._compile()
            tables = tomllib.loads(done.stdout).get("packages", []) if done.ok else []
            packages = [Package(table) for table in tables]
            met = {each.name for each in packages if each.from_index}
            met.update(() if done.ok else uv_errors.named_in(done.stderr))
            if indirect := (met & self.config.sources.keys()) - self._names():
                self.asked += map(Requirement, sorted(indirect))
            elif done.ok:
                return packages
            else:
                raise self._failure(done)

    def _check_main_index(self) -> None:
        """Raises `Refused` where uv, told to search every index, would go on without a word."""
        if self.config.strategy != "first-index":
            with contextlib.suppress(Unavailable):
                for name in sorted(_name(each) for each in self.asked if not each.url):
                    index.releases(self.context, name)

    def _compile(self) -> uv.Done:
        """Runs uv, from its download cache if the index is out of reach."""
        online = None
        if "uv" not in self.context.unreachable:
            online = self._run(offline=False)
            failure = None if online.ok else uv_errors.failure(online.stderr, self.wanted)
            down = isinstance(failure, Unavailable) and failure.reason is Reason.NETWORK
            if not down or any(each.url for each in self.asked):
                return online
            if not uv_errors.server_answered(online.stderr):  # else it may serve the next cell
                self.context.unreachable.add("uv")
        done = self._run(offline=True)
        if not done.ok and not uv_errors.failed_build(done.stderr):
            summary = f"cannot fetch {self.wanted}: the index is out of reach"
            raise Unavailable(Reason.NETWORK, summary, (online or done).stderr)
        self.notes.append(OFFLINE_NOTE)
        return done

    def _run(self, offline: bool) -> uv.Done:
        plan, target = self.builds, self.target
        # A public package that only shares its name with a private one must never run a build.
        wheels_only = {name for name, each in self.axes.items() if not each.url} - self.forced
        wheels_only |= self.config.sources.keys() - self._names()
        arguments = ["pip", "compile", "--format=pylock.toml", "--no-header"]
        arguments += [f"--python={target.python}", *target.flags, *plan.cutoff.flags]
        arguments += [f"--only-binary={name}" for name in sorted(wheels_only)]
        arguments += [f"--no-binary={name}" for name in sorted(self.forced)]
        files = self._input_files()
        arguments += list(files)
        if target.constraints:
            files["constraints.txt"] = "\n".join(target.constraints)
            arguments += ["--constraints=constraints.txt"]
        variables = {**dict(target.variables), **uv.impatience()}
        pins = {name: pin for name, pin in plan.pins.items() if plan.requested - {name}}
        variables |= plan.toolchain.variables if plan.toolchain else {}
        variables["UV_CACHE_DIR"] = str(plan.resolver_cache)
        memo = ("pylock", arguments.copy(), files, target.identity, self.config)
        arguments += [] if offline or self.context.offline else ["--refresh"]
        done, _ = builds.run_pinned(self.context, arguments, files, variables, pins, offline)
        # Where an index gives no hashes, uv downloads each file to hash it, and caches nothing.
        if done.ok:
            self.context.cache.remember(memo, without_credentials(done.stdout))
        elif "--refresh" not in arguments and "to compute missing hashes" in done.stderr:
            last = self.context.cache.recall(memo)
            return uv.Done(True, last, "") if last else done
        return done

    def _input_files(self) -> dict[str, Table | str]:
        """The requirements: in a project of their own if the user's project gives them a source."""
        direct = {_name(each) for each in self.asked if each.url}
        routes: dict[str, list[Table]] = {}
        for name in sorted((self._names() - direct) & self.config.sources.keys()):
            entries = self.config.sources[name]
            if name in self.axes:  # it names a release, which only an index has
                entries = [each for each in entries if "index" in each]
            if entries:
                routes[name] = [self._route(name, each) for each in entries]
        plain = "\n".join(str(each) for each in self.asked if _name(each) not in routes)
        files: dict[str, Table | str] = {"requirements.txt": plain} if plain else {}
        if routes:
            routed = [str(each) for each in self.asked if _name(each) in routes]
            named = {it["index"] for entries in routes.values() for it in entries if "index" in it}
            indexes = [it.table for name, it in self.config.source_indexes.items() if name in named]
            files["pyproject.toml"] = {
                "project": {"name": "compatlab-cell", "version": "0", "dependencies": routed},
                "tool": {"uv": {"workspace": {}, "sources": routes, "index": indexes}},
            }
        return files

    def _route(self, name: str, entry: Table) -> Table:
        if "path" not in entry or "git" in entry:
            return entry
        return entry | {"path": str(index.local_path(self._snapshot(name, Path(entry["path"]))))}

    def _failure(self, done: uv.Done) -> Exception:
        failure = uv_errors.failure(done.stderr, self.wanted)
        if isinstance(failure, BuildFailed):
            name = uv_errors.failed_build(done.stderr)
            if name and name not in self.builds.requested:
                return builds.unbuildable(name, failure.output)
            # Of several builds at once, uv does not tell which had which dependencies.
            used = done.build_environments[0] if len(done.build_environments) == 1 else {}
            exact = {f"pkg.{n}": value for n, value in self.needs.packages if not self.axes[n].url}
            return BuildFailed(failure.output, exact | self.measured | builds.as_measured(used))
        if self.config.strategy != "first-index":
            for name in uv_errors.not_found(done.stderr):
                with contextlib.suppress(Unavailable):
                    index.releases(self.context, name)  # raises `Refused`, which uv passed over
        return failure

    def _completed(self, package: Package) -> Package:
        """The package with the credentials that uv leaves out of a lock, and its folder copied."""
        table = copy.deepcopy(package.table)
        url = next((it.url for it in self.asked if it.url and _name(it) == package.name), None)
        if url and "vcs" in table:
            table["vcs"]["url"] = sources.split_git_url(url)[0]
        elif url and "url" in table.get("archive", {}):
            table["archive"]["url"] = url.partition("#")[0]
        elif "directory" in table and f"source.{package.name}" not in self.measured:
            snapshot = self._snapshot(package.name, Path(table["directory"]["path"]))
            table["directory"] = {"path": str(index.local_path(snapshot))}
        if "vcs" in table:
            self.measured.setdefault(f"source.{package.name}", table["vcs"]["commit-id"])
        if package.name in self.forced and "sdist" in table:
            table.pop("wheels", None)
        return Package(table)


def _name(requirement: Requirement) -> str:
    return canonicalize_name(requirement.name)


def _uploaded(context: Context, name: str, value: str) -> datetime | None:
    if axes.split(f"pkg.{name}", value) is None:
        return None
    for release in index.releases(context, name):
        if Version(value) in (release.version, Version(release.version.public)):
            if release.uploaded is None:
                summary = f"the index gives no date for {name} {value}; use --as-of with a date"
                raise Unavailable(Reason.NO_RELEASE, summary)
            return release.uploaded.astimezone(UTC)
    return None


def _is_exact(requirement: Requirement) -> bool:
    return any(each.operator == "==" and "*" not in each.version for each in requirement.specifier)
