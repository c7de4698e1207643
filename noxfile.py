"""The project's checks. `nox` runs those that need no GPU and time nothing."""

import nox

nox.options.sessions = ["lint", "types", "tests", "docs", "wheel"]


@nox.session
def lint(session: nox.Session) -> None:
    session.install("ruff")
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")


@nox.session
def types(session: nox.Session) -> None:
    session.install("-e", ".", "mypy")
    session.run("mypy")


@nox.session
def tests(session: nox.Session) -> None:
    session.install("-e", ".[test]")
    session.run("pytest", *session.posargs)


@nox.session
def docs(session: nox.Session) -> None:
    session.install("-e", ".[docs]")
    session.run("mkdocs", "build", "--strict")


@nox.session(venv_backend="venv")
def wheel(session: nox.Session) -> None:
    """Install a built wheel with no extras, and run the main job outside the checkout."""
    session.install(".")
    script = f"{session.invoked_from}/examples/digits.py"
    with session.chdir(session.create_tmp()):
        session.run("python", script)


@nox.session
def benchmarks(session: nox.Session) -> None:
    """`nox -s benchmarks -- NAME ARGUMENTS` runs one; by default, those that need no data."""
    session.install("-e", ".[test]", "lightgbm")
    for name, *arguments in [session.posargs] if session.posargs else [["step"], ["spline"], ["features"]]:
        session.run("python", "-m", f"tests.benchmarks.{name}", *arguments)


@nox.session(venv_backend="none")
def gpu(session: nox.Session) -> None:
    """It uses the CuPy and torch that are installed, since they must match the driver."""
    session.run("python", "-m", "tests.gpu")
