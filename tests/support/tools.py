"""Programs that only tests need, from conda-forge or Debian, and the sandbox's own."""

import shutil

from podwake.sandbox import tools
from tests.support.debian import debian_program

_PACKAGES = {
    "argo": ("argo", "argo-cli 4.0.*"),
    "bwrap": ("bubblewrap", "bubblewrap"),
    "docker-compose": ("docker-compose", "docker-compose"),
    "rclone": ("rclone", "rclone 1.*"),
    "weed": ("seaweedfs", "seaweedfs"),
    **dict.fromkeys(("git", "curl", "jq", "crane"), ("step-tools", "git", "curl", "jq", "crane")),
    "helm": ("helm", "kubernetes-helm 4.*"),
    "helm3": ("helm", "kubernetes-helm 3.*"),
}
_DEBIAN = {
    "prometheus": "prometheus",
    "promtool": "prometheus",
    "amtool": "prometheus-alertmanager",
}
_BESIDE = {"etcdctl": "etcd", "psql": "postgres", "pg_dump": "postgres"}


def tool(program):
    if program in _DEBIAN:
        return shutil.which(program) or debian_program(_DEBIAN[program], program)
    if program in _PACKAGES:
        name, *specs = _PACKAGES[program]
        return tools.environment(name, tuple(specs)) / "bin" / program.rstrip("3")
    return tools.tool(_BESIDE.get(program, program)).with_name(program)
