"""Programs from conda-forge: those that only tests need, and the sandbox's own."""

from podwake.sandbox import tools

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
_BESIDE = {"etcdctl": "etcd", "psql": "postgres", "pg_dump": "postgres"}


def tool(program):
    if program in _PACKAGES:
        name, *specs = _PACKAGES[program]
        return tools.environment(name, tuple(specs)) / "bin" / program.rstrip("3")
    return tools.tool(_BESIDE.get(program, program)).with_name(program)
