"""Reads a store. Damage costs only the damaged record, and is told once."""

import logging
import os
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct

from compatlab.errors import BadInput, unknown
from compatlab.model.case import Case
from compatlab.model.cell import parse_cell
from compatlab.model.plan import SCHEMA, Plan
from compatlab.model.result import Result, content_name
from compatlab.store import layout
from compatlab.store.run import Run, StoredPlan, assemble

log = logging.getLogger(__name__)


class _Versioned(Struct):
    schema: int


class _Header(Struct):
    schema: int
    started: datetime


class _Snapshot(Struct):
    schema: int
    case: Case


_Record = TypeVar("_Record", Result, StoredPlan, _Header, _Snapshot)
_UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


class Store:
    def __init__(self, root: Path) -> None:
        if root.exists() and not root.is_dir():
            raise BadInput(f"the store {root} is a file, not a folder")
        self.root = root
        self._roots = (root, root / layout.RECORDED)
        self._told: set[str] = set()
        self._cases: dict[str, Case | None] = {}

    def run_ids(self, *, recorded: bool = True) -> list[str]:
        """Oldest first. A store from a newer release is refused here."""
        started: dict[str, datetime] = {}
        for root in self._roots if recorded else self._roots[:1]:
            for folder in (root / layout.RUNS).glob("*/"):
                if when := self._started(folder):
                    started[folder.name] = min(when, started.get(folder.name, when))
        return sorted(started, key=lambda run_id: (started[run_id], run_id))

    def runs(self) -> Iterator[Run]:
        """Oldest first."""
        return (self.run(run_id) for run_id in self.run_ids())

    def latest(self) -> Run:
        run_ids = self.run_ids(recorded=False) or self.run_ids()
        if not run_ids:
            raise BadInput(f"the store {self.root} holds no run; `compatlab run` makes one")
        return self.run(run_ids[-1])

    def run(self, run_id: str) -> Run:
        folders = [root / layout.RUNS / run_id for root in self._roots]
        plans = [plan for folder in folders for plan in self._plans(folder)]
        records = [record for folder in folders for record in self._records(folder)]
        if not plans and not records:
            raise unknown("run", run_id, reversed(self.run_ids()))
        return assemble(run_id, plans, records)

    def case(self, name: str) -> Case | None:
        """A snapshot, by the name that a stored plan gives it."""
        if name not in self._cases:
            paths = [layout.case_path(root, name) for root in self._roots if _is_name(name)]
            found = [path for path in paths if path.is_file()]
            snapshot = self._decode(found[0].read_bytes(), _Snapshot, found[0]) if found else None
            self._cases[name] = snapshot.case if snapshot else None
        return self._cases[name]

    def plan(self, stored: StoredPlan) -> Plan:
        """A stored plan, ready to run again. Cases whose snapshot is lost are left out."""
        cases = {name: case for name, key in stored.cases.items() if (case := self.case(key))}
        cells = map(parse_cell, stored.cells)
        return Plan(
            profile=stored.profile,
            cases=cases,
            cells=tuple(cell for cell in cells if cell.case in cases),
            pins=stored.pins,
            allow_unavailable=stored.allow_unavailable,
            as_of=stored.as_of,
            repeat=stored.repeat,
            advisory=stored.advisory,
        )

    def log(self, name: str) -> str | None:
        """A run's output. None if it was pruned, or is damaged."""
        for root in self._roots if _is_name(name) else ():
            path = layout.log_path(root, name)
            if path.is_file():
                content = path.read_bytes()
                if content_name(content) == name:
                    return content.decode()
                self._warn(f"{path}: this log is damaged and is left out; its result stands")
        return None

    def _started(self, folder: Path) -> datetime | None:
        if not os.access(folder, os.R_OK | os.X_OK):
            self._warn(f"{folder}: this run cannot be read and is left out")
        paths = folder.glob("plan-*.json")
        headers = [self._decode(path.read_bytes(), _Header, path) for path in paths]
        times = [_aware(header.started) for header in headers if header]
        return min(times or (record.finished for record in self._records(folder)), default=None)

    def _plans(self, folder: Path) -> Iterator[StoredPlan]:
        for path in sorted(folder.glob("plan-*.json")):
            if plan := self._decode(path.read_bytes(), StoredPlan, path):
                yield msgspec.structs.replace(plan, started=_aware(plan.started))

    def _records(self, folder: Path) -> Iterator[Result]:
        for path in sorted(folder.glob("results-*.jsonl")):
            for number, line in enumerate(path.read_bytes().split(b"\n"), 1):
                record = self._decode(line, Result, path, number) if line.strip() else None
                if record and record.finished.tzinfo is None:
                    record = msgspec.structs.replace(record, finished=_aware(record.finished))
                if record:
                    yield record

    def _decode(
        self, data: bytes, kind: type[_Record], path: Path, line: int = 0
    ) -> _Record | None:
        record = None
        try:
            record = msgspec.json.decode(data, type=kind)
            schema = record.schema
        except _UNREADABLE:
            schema = _schema_of(data)
        if schema > SCHEMA:
            raise BadInput(
                f"the store {self.root} has schema {schema} (in {path.name}), and this compatlab "
                f"reads up to schema {SCHEMA}; upgrade compatlab"
            )
        if record is None:
            where = f"{path}, line {line}" if line else path
            self._warn(f"{where}: a torn or damaged record is left out")
        return record

    def _warn(self, message: str) -> None:
        if message not in self._told:
            self._told.add(message)
            log.warning(message)


def _schema_of(data: bytes) -> int:
    try:
        return msgspec.json.decode(data, type=_Versioned).schema
    except _UNREADABLE:
        return SCHEMA


def _is_name(name: str) -> bool:
    return re.fullmatch("[0-9a-f]{24}", name) is not None


def _aware(when: datetime) -> datetime:
    return when if when.tzinfo else when.replace(tzinfo=UTC)
