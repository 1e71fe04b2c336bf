"""Asking a typer program for its help prints it, and exits 0."""

import typer


def greet(name: str = "world"):
    print("hello", name)


app = typer.Typer()
app.command()(greet)
app(["--help"])
