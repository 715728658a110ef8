"""Helper containers: a stock image's program, driven by a script from `scripts/`.

The scripts are constant. What a workflow says reaches them as arguments, in the form that
scripts/helper.sh describes, and its secrets as variables that the kubelet fills in.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from podwake.controllers.workflow.engine import meter, names
from podwake.controllers.workflow.engine.errors import Invalid
from podwake.controllers.workflow.engine.spec.base import Json, KeyRef

Command = Sequence[str]

BIN = "/podwake/bin"
BUSYBOX = f"{BIN}/busybox"
STATE = "/podwake/run"
"""Where wrappers leave their results for other containers."""
BIN_MOUNT: Json = {"name": "podwake-bin", "mountPath": BIN, "readOnly": True}
STATE_MOUNT = {"name": "podwake-run", "mountPath": STATE}
PRIVATE_MOUNT = {"name": "podwake-private", "mountPath": "/podwake/private"}
"""In memory, and only in helpers: it holds their key files."""

_NOBODY = 65534
_PIECE = 16 * 1024
"""In characters. Linux refuses an argument of over 128 KiB."""
_RESOURCES = {
    "requests": {"cpu": "10m", "memory": "64Mi"},
    "limits": {"cpu": "1", "memory": "512Mi"},
}


@dataclass(slots=True)
class Helper:
    name: str
    program: str
    """Chooses the image."""
    scripts: Sequence[str]
    commands: list[Command] = field(default_factory=list)
    mounts: list[Json] = field(default_factory=list)
    _secrets: dict[tuple[str, str, bool], str] = field(default_factory=dict)

    @property
    def home(self) -> str:
        return f"{PRIVATE_MOUNT['mountPath']}/{self.name}"

    def secret(self, ref: KeyRef) -> str:
        """The name of a variable that will hold this key of a Secret."""
        variable = f"PODWAKE_SECRET_{len(self._secrets)}"
        return self._secrets.setdefault((ref.name, ref.key, ref.optional), variable)

    def about(self, subject: str, commands: Iterable[Command]) -> None:
        """Add commands that share settings, and whose errors start with `subject`."""
        words = _words(commands)
        meter.charge(len(words) * meter.VALUE_BYTES)
        self.commands.append(["about", subject, *words])

    def container(self, image: str) -> Json:
        program = script("helper", *self.scripts) + 'commands "$@"'
        words = [program, "podwake", BIN, "/dev/termination-log"]
        env: list[Json] = [{"name": "HOME", "value": self.home}]
        for (name, key, optional), variable in self._secrets.items():
            source = {"secretKeyRef": {"name": name, "key": key, "optional": optional}}
            env.append({"name": variable, "valueFrom": source})
        return {
            "name": self.name,
            "image": image,
            "command": [BUSYBOX, "sh", "-c", *map(literal, [*words, *_words(self.commands)])],
            "env": env,
            "volumeMounts": [BIN_MOUNT, PRIVATE_MOUNT, *self.mounts],
        }


def installer(image: str) -> Json:
    """The init container that gives the others a shell, whatever their images hold."""
    return {
        "name": names.INIT,
        "image": image,
        "command": ["sh", "-c", f"cp /bin/busybox {BUSYBOX} && {BUSYBOX} --install -s {BIN}"],
        "volumeMounts": [BIN_MOUNT | {"readOnly": False}],
    }


def admissible(main: Json, pod_security: Json) -> Json:
    """The fields with which a policy or quota that admits `main` also admits a helper."""
    security = dict(main.get("securityContext", {}))
    effective = pod_security | security
    if effective.get("runAsNonRoot") and "runAsUser" not in effective:
        security["runAsUser"] = _NOBODY
    given = main.get("resources", {})
    # A limit with no request would also be the request, so each limit comes with a small one.
    limited = given.get("limits", {}).keys()
    named = {"limits": limited, "requests": limited | given.get("requests", {}).keys()}
    resources = {
        kind: {name: amount for name, amount in amounts.items() if name in named[kind]}
        for kind, amounts in _RESOURCES.items()
    }
    return {"securityContext": security, "resources": resources}


def volumes(mounted: Iterable[str]) -> list[Json]:
    """The volumes behind those of these mounts that are podwake's own."""
    return [
        {"name": name, "emptyDir": {"medium": "Memory"} if name == PRIVATE_MOUNT["name"] else {}}
        for name in mounted
        if name.startswith(names.HELPER)
    ]


def put(path: str, text: str) -> Command:
    return ["put", path, *(text[at : at + _PIECE] for at in range(0, len(text), _PIECE))]


def literal(word: str) -> str:
    """Escape a container's argument, in which the kubelet would expand `$(NAME)` and `$$`."""
    if "\0" in word:
        raise Invalid("text with a NUL character cannot be passed to a container")
    return re.sub(r"\$(?=[$(])", "$$", word)


@cache
def script(*parts: str) -> str:
    """The text of these scripts without comments, which every pod would otherwise carry."""
    directory = Path(__file__).with_name("scripts")
    text = "".join((directory / f"{part}.sh").read_text() for part in parts)
    return re.sub(r"(?m)^ *(#.*\n|\n)?", "", text)


def _words(commands: Iterable[Command]) -> list[str]:
    return [word for command in commands for word in (str(len(command)), *command)]
