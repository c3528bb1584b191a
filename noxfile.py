"""The sessions. `ci/nox --list` shows them; arguments after `--` reach the suite or pytest."""

import argparse
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

import nox

sys.path.insert(0, str(Path(__file__).parent))

from ci.earlier_report import set_aside_on_failure
from ci.environments import (
    HOME,
    STRICT_BUILD,
    Environment,
    package_environment,
    simulated_environment,
    suites_environment,
)
from ci.hardware import hardware_in_use, requested_device
from ci.locks import exclusive
from ci.packages import ROOT, Package, all_packages
from ci.rehearsals import REHEARSALS, SMALL, rehearse
from ci.release import release_package
from ci.releases import RELEASES, SAMPLES, check_release
from ci.selection import select
from ci.stack import PINS
from ci.wheelhouse import gather

nox.needs_version = ">=2025.5"
nox.options.default_venv_backend = "none"
if hasattr(nox.options, "allow_parallel"):  # older releases of nox have no --parallel
    # Suites must have a real card to themselves.
    nox.options.allow_parallel = not hardware_in_use("auto")

PACKAGES = list(all_packages().values())
EVERYTHING = [(package, package.extras + package.test_extras) for package in PACKAGES]
RUFF = "ruff==0.17.8"
CLANG_FORMAT = "clang-format==23.1.5"
MYPY = ("mypy==2.5.0", "nox", "types-psutil")
NATIVE_SUFFIXES = (".c", ".cpp", ".h", ".hpp")


def for_each(condition: Callable[[Package], object]) -> list[nox.param]:
    """Names, not packages: a parallel run passes each parameter on as JSON."""
    return [
        nox.param(package.name, id=package.session) for package in PACKAGES if condition(package)
    ]


@nox.session
def lint(session: nox.Session) -> None:
    """Check all Python with ruff, and the format of C and C++."""
    environment = Environment(session, HOME / "lint")
    environment.pip("install", RUFF, CLANG_FORMAT)
    environment.run("ruff", "check", ".")
    environment.run("ruff", "format", "--check", ".")
    sources = [
        path.relative_to(ROOT)
        for package in PACKAGES
        for path in sorted(package.folder.rglob("*"))
        if path.suffix in NATIVE_SUFFIXES and not path.is_relative_to(package.folder / "build")
    ]
    if sources:
        environment.run("clang-format", "--dry-run", "--Werror", *sources)


def full_environment(session: nox.Session) -> Environment:
    with exclusive(HOME / "everything"):
        environment = Environment(session, HOME / "everything", PINS)
        environment.install(EVERYTHING, *MYPY)
    return environment


@nox.session
def typecheck(session: nox.Session) -> None:
    """Check the source with mypy, in strict mode."""
    environment = full_environment(session)
    sources = [package.folder.relative_to(ROOT) / "src" for package in PACKAGES]
    # As a module: if the stack has mypy already, pip installs no script here.
    environment.run("python", "-m", "mypy", "noxfile.py", "ci", *sources)


@nox.session
def manual(session: nox.Session) -> None:
    """Run the manual's examples and commands."""
    arguments = ["-m", "pytest", "-q", "ci/tests/manual.py", *session.posargs]
    full_environment(session).run("python", *arguments)


@nox.session(default=False)
def fleet(session: nox.Session) -> None:
    """Qualify simulated nodes under a real Slurm and a real torchrun. It needs root."""
    environment = simulated_environment(session)
    environment.pip("install", "nox")
    environment.run("python", "-m", "pytest", "-q", "ci/tests/real_launchers.py", *session.posargs)


@nox.session
def ci(session: nox.Session) -> None:
    """Test the tooling in ci/."""
    environment = Environment(session, HOME / "ci")
    environment.pip("install", "nox", "pytest", "pyyaml")
    environment.run("python", "-m", "pytest", "-q", "ci/tests", *session.posargs)


def add_package_session(package: Package) -> None:
    def run(session: nox.Session) -> None:
        if package.command:
            with set_aside_on_failure(session.posargs, Path(session.invoked_from), package.command):
                environment = package_environment(session, package, testing=False)
            session.chdir(session.invoked_from)
            environment.run(package.command, *session.posargs)
        else:
            run_tests(session, package)

    run.__doc__ = f"Run {package.command}." if package.command else f"Test {package.name}."
    nox.session(name=package.session, default=not package.is_long)(run)


def run_tests(session: nox.Session, package: Package) -> None:
    environment = package_environment(session, package, testing=True)
    arguments = ["-m", "pytest", "-q", str(package.folder / "tests"), *session.posargs]
    environment.run("python", *arguments, env=STRICT_BUILD)


def add_script_session(package: Package, name: str, script: Path) -> None:
    def run(session: nox.Session) -> None:
        package_environment(session, package, testing=True).run("python", script, *session.posargs)

    run.__doc__ = f"Run {script.relative_to(ROOT)}."
    nox.session(name=name, default=False)(run)


for each in PACKAGES:
    add_package_session(each)
    for script_name, script_path in each.scripts.items():
        add_script_session(each, script_name, script_path)


@nox.session
@nox.parametrize("name", for_each(lambda package: package.is_long))
def quick(session: nox.Session, name: str) -> None:
    """Run the quick level of a suite whose standard level takes minutes."""
    package = all_packages()[name]
    environment = package_environment(session, package, testing=False)
    environment.run(str(package.command), "--level", "quick", *session.posargs)


@nox.session
@nox.parametrize("name", for_each(lambda package: package.command))
def tests(session: nox.Session, name: str) -> None:
    """Test a suite package's own code."""
    run_tests(session, all_packages()[name])


@nox.session
@nox.parametrize("name", for_each(lambda package: package.mutants.exists()))
def mutants(session: nox.Session, name: str) -> None:
    """Show that a suite catches every planted fault."""
    package = all_packages()[name]
    package_environment(session, package, testing=True).run("python", package.mutants)


@nox.session(default=False)
@nox.parametrize("name", for_each(lambda package: package.benchmarks))
def bench(session: nox.Session, name: str) -> None:
    """Measure speed and memory against peers."""
    package = all_packages()[name]
    environment = package_environment(session, package, testing=True)
    for benchmark in package.benchmarks:
        environment.run("python", benchmark)


@nox.session(default=False)
def qualify(session: nox.Session) -> None:
    """Run the doctor and every suite that applies to this node, on every card."""
    hardware = hardware_in_use(requested_device(session.posargs))
    suites = [package for package in PACKAGES if package.command]
    if hardware:
        suites = [package for package in suites if set(package.hardware) & set(hardware)]
    with set_aside_on_failure(session.posargs, Path(session.invoked_from), "qualify"):
        environment = suites_environment(session, "qualify", suites)
    session.chdir(session.invoked_from)
    environment.run("accel-testkit", "qualify", *session.posargs)


def run_rehearsals(session: nox.Session, names: list[str]) -> None:
    if unknown := set(names) - set(REHEARSALS):
        session.error(f"{min(unknown)!r} is no rehearsal; there are: {', '.join(REHEARSALS)}")
    problems = []
    for name in names:
        session.log(f"Rehearsing {name}")
        commands = simulated_environment(session, REHEARSALS[name].release).folder / "bin"
        out = ROOT / "results" / "rehearsals" / name
        problems += [f"{name}: {each}" for each in rehearse(REHEARSALS[name], commands, out)]
    if problems:
        session.error("\n".join(problems))


@nox.session(name="rehearse", default=False)
def rehearse_all(session: nox.Session) -> None:
    """Run all of qualify on simulated nodes, healthy and sick. Arguments choose among them."""
    run_rehearsals(session, session.posargs or list(REHEARSALS))


@nox.session(name="rehearse-small")
def rehearse_small(session: nox.Session) -> None:
    """Run all of qualify on one small simulated 910B node."""
    run_rehearsals(session, [SMALL])


@nox.session(default=False)
def releases(session: nox.Session) -> None:
    """Run the suites and their defects' scripts on each release of torch_npu, on the simulator."""
    parser = argparse.ArgumentParser("nox -s releases --")
    parser.add_argument("releases", nargs="*", default=RELEASES, metavar="RELEASE")
    parser.add_argument("--suites", default=",".join(SAMPLES), metavar="A,B")
    parser.add_argument("--level", choices=["standard", "full"], help="all cases, not a sample")
    parser.add_argument("--out", type=Path, default=ROOT / "results" / "releases")
    arguments = parser.parse_args(session.posargs)
    suites = arguments.suites.split(",")
    if unknown := set(suites) - set(SAMPLES):
        parser.error(f"{min(unknown)!r} is none of {', '.join(SAMPLES)}")
    problems = []
    for name in arguments.releases:
        commands = simulated_environment(session, name).folder / "bin"
        problems += check_release(name, commands, suites, arguments.level, arguments.out)
    if problems:
        session.error("\n".join(problems))


@nox.session(default=False)
def wheelhouse(session: nox.Session) -> None:
    """Gather in wheelhouse/ all that a node with no network needs."""
    gather(session)


@nox.session(default=False)
def browser(session: nox.Session) -> None:
    """Test report.html in Chromium, which must be on PATH or named by CHROMIUM."""
    testkit = all_packages()["accel-testkit"]
    environment = Environment(session, HOME / "browser")
    environment.install([(testkit, ["browser"])])
    checks = testkit.folder / "tests" / "in_browser.py"
    environment.run("python", "-m", "pytest", "-q", checks, *session.posargs)


@nox.session(default=False)
def vllm(session: nox.Session) -> None:
    """Generate and serve with vLLM and vllm-ascend on the simulator."""
    simulator = all_packages()["acl-sim"]
    folder = simulator.folder / "tests" / "serving"
    environment = Environment(session, HOME / "vllm", simulator.stack)
    environment.install([(simulator, ["triton"])], "pytest", f"-r{folder / 'requirements.txt'}")
    environment.pip("install", "--no-deps", f"-r{folder / 'pins.txt'}")
    # vLLM goes on without this CUDA library if it is absent, but not if it fails to load.
    for library in environment.folder.glob("lib/*/site-packages/vllm/cumem_allocator.*.so"):
        library.unlink()
    # transformers imports torch_npu, so the CPU's side needs the simulator too.
    tests = [environment.python, "-m", "pytest", "-v", folder / "on_vllm.py", *session.posargs]
    environment.run("acl-sim", "run", "--", *map(str, tests))


@nox.session(name="fine-tuning", default=False)
def fine_tuning(session: nox.Session) -> None:
    """Fine-tune with Trainer, PEFT, TRL, FSDP2 and DeepSpeed on the simulator."""
    simulator = all_packages()["acl-sim"]
    folder = simulator.folder / "tests" / "fine_tuning"
    environment = Environment(session, HOME / "fine-tuning", simulator.stack)
    # DeepSpeed's build imports torch, which would load torch_npu with no CANN.
    session.env["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"
    environment.install([(simulator, [])], "pytest", f"-r{folder / 'requirements.txt'}")
    del session.env["TORCH_DEVICE_BACKEND_AUTOLOAD"]
    environment.run("python", "-m", "pytest", "-v", folder / "on_trainers.py", *session.posargs)


@nox.session(default=False)
def workflows(session: nox.Session) -> None:
    """Check the GitHub workflows with actionlint."""
    if not shutil.which("actionlint"):
        session.error("actionlint is not on PATH: conda-forge and Homebrew have it")
    session.run("actionlint", *session.posargs)


@nox.session(default=False)
def changed(session: nox.Session) -> None:
    """Run the sessions of the packages that changed, and of those that depend on them."""
    parser = argparse.ArgumentParser("nox -s changed --")
    parser.add_argument("--base", metavar="REF", help="what to compare with; without it, run all")
    parser.add_argument("--list", action="store_true", help="print the sessions, and run none")
    arguments = parser.parse_args(session.posargs)
    selection = select(ROOT, arguments.base)
    session.log(selection.why)
    for name in selection.sessions:
        if arguments.list:
            print(name)
        else:
            session.notify(name, posargs=[])


@nox.session(default=False)
def release(session: nox.Session) -> None:
    """Build one package, prove that it installs and runs, and leave its files in dist/."""
    parser = argparse.ArgumentParser("nox -s release --")
    parser.add_argument("package", choices=all_packages())
    parser.add_argument("--tag", help="the tag that is being released, to be checked")
    parser.add_argument("--git", action="store_true", help="also install from a local git URL")
    arguments = parser.parse_args(session.posargs)
    release_package(session, all_packages()[arguments.package], arguments.tag, arguments.git)


@nox.session(default=False)
def dev(session: nox.Session) -> None:
    """Put every package and command in .venv, editable."""
    Environment(session, ROOT / ".venv", PINS).install_editable(
        EVERYTHING, RUFF, CLANG_FORMAT, *MYPY
    )
