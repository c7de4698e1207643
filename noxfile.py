"""The project's checks. `nox` runs those that need no GPU and time nothing."""

import nox

nox.options.sessions = ["lint", "types", "tests", "cupy_on_cpu", "docs", "wheel"]
nox.options.default_venv_backend = "uv|venv"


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
def properties(session: nox.Session) -> None:
    """Hypothesis's tests on many fresh examples, for hours. `nox -s properties -- 20` fits 20 tasks, not 300."""
    session.install("-e", ".[test]")
    n_tasks, *options = session.posargs or ["300"]
    environment = {"HYPOTHESIS_PROFILE": "thorough", "POLYHARM_TEST_TASKS": n_tasks}
    session.run("pytest", "-m", "hypothesis", "-n", "auto", *options, env=environment)


@nox.session
def cupy_on_cpu(session: nox.Session) -> None:
    """The tests that use CuPy, with the real wheel on pretend GPUs. It needs Linux and g++."""
    session.install("-e", ".[test,cupy-on-cpu]")
    session.run("pytest", "-k", "cupy", *session.posargs, env={"POLYHARM_TEST_BACKENDS": "cupy_on_cpu"})


@nox.session
def docs(session: nox.Session) -> None:
    session.install("-e", ".[docs]")
    session.run("mkdocs", "build", "--strict")


@nox.session(python=["3.14", "3.15"])
def wheel(session: nox.Session) -> None:
    """Install a built wheel with no extras, and run the main job outside the checkout."""
    session.install(".")
    script = f"{session.invoked_from}/examples/digits.py"
    with session.chdir(session.create_tmp()):
        session.run("python", script)


@nox.session
def benchmarks(session: nox.Session) -> None:
    """`nox -s benchmarks -- NAME ARGUMENTS` runs one; by default, those that need no data."""
    session.install("-e", ".[benchmarks]")
    for name, *arguments in [session.posargs] if session.posargs else [["step"], ["spline"], ["features"]]:
        session.run("python", "-m", f"tests.benchmarks.{name}", *arguments)


@nox.session(venv_backend="none")
def gpu(session: nox.Session) -> None:
    """It uses the CuPy and torch that are installed, since they must match the driver."""
    session.run("python", "-m", "tests.gpu")
