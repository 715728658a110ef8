"""docker-compose.yml, run as local processes.

Each service gets its own command, environment, dependencies and health check. A volume becomes a
directory, and a container's address a free loopback port. Local servers stand in for the images of
Kafka and Postgres, with the file's settings.
"""

import json
import os
import re
import shutil
import subprocess
import sysconfig
from collections import defaultdict
from pathlib import Path

from podwake.sandbox.kafka import Kafka
from podwake.sandbox.postgres import Postgres
from podwake.sandbox.process import Process, free_port, run
from podwake.sandbox.tools import cache_dir
from tests.support.tools import tool
from tests.support.waiting import eventually

ROOT = Path(__file__).parents[2]
SCRIPTS = sysconfig.get_path("scripts")


def instruction(name):
    """The argument of the Dockerfile's last such line."""
    return re.findall(rf"^{name} (.*)", (ROOT / "Dockerfile").read_text(), re.M)[-1]


class Compose:
    def __init__(self, directory):
        self.directory = directory
        self.running = defaultdict(list)
        self._shared = {port: free_port() for port in ("5432", "6443", "8080", "9092", "9093")}
        shutil.copy(ROOT / "docker-compose.yml", directory)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in (one for group in self.running.values() for one in group):
            process.kill()
            print(f"--- {process.name}\n{process.log.read_text()[-2000:]}")

    def read(self, *flags, **variables):
        """Have the real docker-compose resolve the file."""
        command = [tool("docker-compose"), *flags, "config", "--format=json"]
        env = {"HOME": str(self.directory), **variables}
        model = run("docker-compose", command, cwd=self.directory, env=env)
        self.model = json.loads(model.replace("$$", "$"))
        self.services = self.model["services"]
        return self.model

    def port(self, inside):
        return self._shared[str(inside)]

    def up(self, *names):
        """Start those not yet running, after what they depend on, and wait for their health."""
        for name in names:
            self.up(*(d for d in self.services[name].get("depends_on", ()) if d in self.services))
            if name not in self.running:
                self.add(name)
        for name in names:
            for process in self.running[name]:
                self._wait(process)

    def add(self, name, volumes=None):
        """One more container of a service. `volumes` replaces some, by their target."""
        service, group = self.services[name], self.running[name]
        localize = self._localizer(service, volumes or {})
        env = {key: localize(value) for key, value in service.get("environment", {}).items()}
        if name == "kafka":
            process = self._kafka(env)
        elif name == "postgres":
            process = self._postgres(env, service["command"])
        else:
            env |= {"PATH": f"{SCRIPTS}:{env.get('PATH', os.defpath)}"}
            env |= {"XDG_CACHE_HOME": str(cache_dir().parent)}
            inside = ["env", "-i", *(f"{key}={value}" for key, value in env.items())]
            entrypoint = service["entrypoint"] or json.loads(instruction("ENTRYPOINT"))
            command = [*inside, *map(localize, entrypoint + service["command"])]
            if "healthcheck" not in service:
                run(name, command)
                return
            process = Process(name, command, self.directory / f"{name}-{len(group)}.log")
            process.inside = inside
            process.probe = list(map(localize, service["healthcheck"]["test"][1:]))
        group.append(process)
        process.start()

    def exec(self, name, *command):
        inside = self.running[name][0].inside
        return subprocess.run([*inside, *command], capture_output=True, text=True, timeout=60)

    def _wait(self, process):
        def healthy():
            process.check()
            probe = subprocess.run([*process.inside, *process.probe], capture_output=True)
            return probe.returncode == 0

        if hasattr(process, "probe"):
            eventually(healthy, timeout=120)
            del process.probe

    def _localizer(self, service, volumes):
        ports = self._shared | {"9090": free_port()}
        mounts = {v["target"]: self.directory / v["source"] for v in service["volumes"]} | volumes
        for source in mounts.values():
            source.mkdir(parents=True, exist_ok=True)

        def localize(text):
            text = re.sub(r"\b(5432|6443|8080|909[023])\b", lambda m: str(ports[m[0]]), text)
            text = re.sub(r"0\.0\.0\.0|\b(kafka|postgres)(?=:\d)", "127.0.0.1", text)
            text = text.replace("--host=sandbox", "--host=localhost")
            return re.sub(rf"(?<![\w/])({'|'.join(mounts)})\b", lambda m: str(mounts[m[0]]), text)

        return localize

    def _kafka(self, env):
        broker = Kafka(self.directory, 0, 0, {})
        # The image's rule for turning variables into properties.
        broker.properties = {k[6:].lower().replace("_", "."): v for k, v in env.items()}
        return broker

    def _postgres(self, env, command):
        password = Path(env["POSTGRES_PASSWORD_FILE"]).read_text().strip()
        assert (env["POSTGRES_USER"], env["POSTGRES_DB"]) == ("podwake", "postgres")
        (self.directory / "postgres.password").write_text(password)
        settings = dict(flag.removeprefix("--").split("=") for flag in command[1:])
        return Postgres(self.directory, self.port(5432), settings | {"fsync": "off"})
