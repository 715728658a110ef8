"""The Helm chart in deploy/. `python -m tests.support.chart` writes the plain manifests from it."""

import json
import re
from pathlib import Path

import yaml

from podwake.sandbox.process import run
from podwake.settings import CONTROLLERS
from tests.support.tools import tool

DEPLOY = Path(__file__).parents[2] / "deploy"

_SCALED_OUT = {
    "services": {
        **{name: {"replicas": 2} for name in ("ingest", *CONTROLLERS)},
        **{name: {"replicas": 1} for name in ("history", "console")},
    }
}
_GENERATED = "# Generated from templates/ by `python -m tests.support.chart`.\n"


def command(*args, program="helm"):
    """Helm's command line. It reads values from standard input."""
    return [tool(program), *args, DEPLOY, "--values=-"]


def with_image(values):
    return json.dumps({"image": {"repository": "podwake"}} | values)


def _documents(values, release="podwake", hooks=False):
    template = command("template", "--namespace=podwake", f"--no-hooks={not hooks}", release)
    text = run("helm template", template, input=with_image(values))
    return [one.strip() + "\n" for one in re.split(r"(?m)^---\n# Source.*\n", text)[1:]]


def render(values, **options):
    """The objects for these values, by `Kind/name`."""
    objects = map(yaml.safe_load, _documents(values, **options))
    return {f"{one['kind']}/{one['metadata']['name']}": one for one in objects}


def manifests():
    """The text of each generated file. The roles are left out, since rbac.yaml is their source."""
    observing = [one for one in _documents(_SCALED_OUT) if "\nkind: ClusterRole\n" not in one]
    files = {DEPLOY / "services.yaml": _GENERATED + "---\n".join(observing)}
    enforcing = _documents({"enforce": "all"})
    for name in CONTROLLERS:
        own = rf"RoleBinding\nmetadata: {{name: podwake-{name}\b"
        about = f"# Lets {name} write. It still only observes until PODWAKE_ENFORCE names it.\n"
        bindings = "---\n".join(one for one in enforcing if re.search(own, one))
        files[DEPLOY / "enforce" / f"{name}.yaml"] = _GENERATED + about + bindings
    return files


if __name__ == "__main__":
    for file, text in manifests().items():
        file.write_text(text)
