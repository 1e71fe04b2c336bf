"""Limits well above real use. Input beyond them is refused before anything is expanded."""

TOML_BYTES = 1 << 20
NESTING = 16
CASE_BYTES = 64 << 20
CASE_FILES = 2_000
CELLS = 500_000
RUNS = 100
REPEATS = 10_000
TIMEOUT_SECONDS = 7 * 24 * 3600
