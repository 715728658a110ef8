"""Programs that are installed into the user's cache on first use."""

import asyncio
import fcntl
import hashlib
import os
import shutil
from collections.abc import Callable
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from podwake.sandbox.process import SandboxError, error_line, run

_MARKER = ".installed"
_KUBERNETES = ("etcd 3.*", "kubernetes-server 1.34.*", "kubernetes-client 1.34.*")
_PACKAGES = {
    "postgresql": ("postgresql 18.*",),
    "kubernetes": _KUBERNETES,
    "openjdk": ("openjdk 21.*",),
    "maven": ("maven 3.9.*", "openjdk 21.*"),
}
_PROVIDER = {
    "postgres": "postgresql",
    "initdb": "postgresql",
    "etcd": "kubernetes",
    "kube-apiserver": "kubernetes",
    "kube-controller-manager": "kubernetes",
    "kube-scheduler": "kubernetes",
    "kubectl": "kubernetes",
    "java": "openjdk",
    "mvn": "maven",
}


def cache_dir() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "podwake"


def tool(program: str) -> Path:
    """The path of a program named in `_PROVIDER`, which is installed if need be."""
    name = _PROVIDER[program]
    return environment(name, _PACKAGES[name]) / "bin" / program


def environment(name: str, specs: tuple[str, ...]) -> Path:
    """The directory of these conda-forge packages, which are installed if need be."""
    # Root runs Postgres as nobody, who cannot read root's home.
    shared = name == "postgresql" and os.geteuid() == 0
    root = Path("/var/cache/podwake") if shared else cache_dir()

    def install(prefix: Path, advance: Callable[[int], None]) -> None:
        asyncio.run(_install_packages(specs, prefix, advance))
        if shared:
            run("Making Postgres readable", ["chmod", "-R", "a+rX", root])

    digest = hashlib.sha256(repr(specs).encode()).hexdigest()[:8]
    return install_once(name, root / f"{name}-{digest}", install)


def is_installed(target: Path) -> bool:
    return (target / _MARKER).exists()


def install_once(
    name: str, target: Path, install: Callable[[Path, Callable[[int], None]], None]
) -> Path:
    """Fill `target` by calling `install(target, advance)`, unless that has been done.

    Conda packages embed their location, so a finished install cannot be renamed into place.
    A marker, written last and under a lock, tells a finished install from an interrupted one.
    """
    if is_installed(target):
        return target
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with (target.parent / f"{target.name}.lock").open("w") as lock, _progress() as progress:
            task = progress.add_task(f"Installing {name}", total=None)
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not is_installed(target):
                shutil.rmtree(target, ignore_errors=True)
                target.mkdir()
                install(target, lambda total: progress.update(task, total=total, advance=1))
                (target / _MARKER).touch()
            progress.update(task, total=1, completed=1)
    except Exception as error:  # rattler's errors share no base class.
        raise SandboxError(
            f"could not install {name} into {target.parent}: {error_line(str(error))}; "
            "check the network and the disk, then try again"
        ) from error
    return target


def _progress() -> Progress:
    columns = TextColumn("{task.description:<26}"), BarColumn(), TimeElapsedColumn()
    return Progress(*columns, console=Console(stderr=True))


async def _install_packages(
    specs: tuple[str, ...], prefix: Path, advance: Callable[[int], None]
) -> None:
    import rattler
    from rattler.install import InstallerReporter

    records = await rattler.solve(
        ["conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=cache_dir() / "repodata"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )

    class Reporter(InstallerReporter):
        def on_transaction_operation_complete(self, operation: int) -> None:
            advance(len(records))

    await rattler.install(
        records,
        prefix,
        cache_dir=cache_dir() / "packages",
        execute_link_scripts=False,
        show_progress=False,
        reporter=Reporter(),  # type: ignore[abstract]  # The other callbacks default to no-ops.
    )
