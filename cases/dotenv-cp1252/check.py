"""A value in a UTF-8 `.env` file is read as it was written."""

from pathlib import Path

from dotenv import dotenv_values

city = "Łódź"
Path(".env").write_text(f"CITY={city}\n", encoding="utf-8")

assert dotenv_values(".env") == {"CITY": city}
