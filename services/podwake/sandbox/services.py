"""podwake's own services, as child processes."""

import subprocess
import sys
from collections.abc import Mapping

from podwake.sandbox.process import SandboxError, free_port, is_free
from podwake.settings import CONTROLLERS, DEFINED, Settings, variable

PODWAKE = (sys.executable, "-P", "-m", "podwake")
RUN_ALL = (*PODWAKE, "run", "ingest", "history", *CONTROLLERS, "console")


def variables(settings: Settings) -> dict[str, str]:
    """The settings, for a child. Flags would show a password to every user of the machine."""
    values = {name: getattr(settings, name) for name in DEFINED}
    values["enforce"] = ",".join(settings.enforce)
    values["workflow_instance"] = settings.workflow_instance or "none"
    return {variable(name): str(value) for name, value in values.items()}


def console_address(wanted: str = Settings().console_address) -> str:
    """The default gives way to whatever has its port. An address that the user chose does not."""
    host, _, port = wanted.rpartition(":")
    taken = wanted == Settings().console_address and not is_free(int(port))
    return f"{host}:{free_port()}" if taken else wanted


def migrate(env: Mapping[str, str]) -> None:
    done = subprocess.run([*PODWAKE, "migrate"], env=env, capture_output=True, text=True)
    if done.returncode:
        raise SandboxError(done.stderr.strip().rpartition("\n")[2].removeprefix("podwake: "))
