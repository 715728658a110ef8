"""podwake's own services, as child processes."""

import subprocess
import sys
from collections.abc import Mapping

from podwake.sandbox.process import SandboxError, free_port, is_free
from podwake.settings import CONTROLLERS, DEFINED, Settings, variable

PODWAKE = (sys.executable, "-P", "-m", "podwake")
RUN_ALL = (*PODWAKE, "run", "ingest", "history", *CONTROLLERS, "console")


def variables(settings: Settings) -> dict[str, str]:
    """The settings as a child's environment. Flags would show passwords in `ps`."""
    values = {name: getattr(settings, name) for name in DEFINED}
    values["enforce"] = ",".join(settings.enforce)
    values["workflow_instance"] = settings.workflow_instance or "none"
    return {variable(name): str(value) for name, value in values.items()}


def console_address(wanted: str = Settings().console_address) -> str:
    """Use another port if the default one is taken. An address that the user chose is kept."""
    host, _, port = wanted.rpartition(":")
    taken = wanted == Settings().console_address and not is_free(int(port))
    return f"{host}:{free_port()}" if taken else wanted


def migrate(env: Mapping[str, str]) -> None:
    done = subprocess.run([*PODWAKE, "migrate"], env=env, capture_output=True, text=True)
    if done.returncode:
        raise SandboxError(done.stderr.strip().rpartition("\n")[2].removeprefix("podwake: "))
