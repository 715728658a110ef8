"""Really runs containers: under bubblewrap, with nothing of the host writable."""

import asyncio
import json
import shutil
import signal
from collections.abc import Callable, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from subprocess import DEVNULL, PIPE

import psutil

from podwake.kinds.api_json import Json
from podwake.kube.writable import WritableClient
from podwake.sandbox.kubelet.runtime import CannotStart, Container, Exit
from podwake.sandbox.process import run
from tests.support.kubelet import account, images, inputs, volumes
from tests.support.kubelet.logs import Log, answer
from tests.support.tools import tool

_MESSAGE_BYTES = 4096
_ISOLATION = (
    *("--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL"),
    *("--die-with-parent", "--new-session", "--clearenv"),
    *("--proc", "/proc", "--remount-ro", "/proc", "--dev", "/dev"),
    *("--perms", "1777", "--dir", "/tmp", "--dir", "/root"),
)


class Bubblewrap:
    """`stand_ins` maps patterns such as `busybox*` to images; any other is `images.host()`.

    Containers have no network, unless `connect_to` is a cluster. Then they share the host's, and
    have their service account's token for that cluster. Use that only for a test's own pods.
    """

    def __init__(
        self,
        data_dir: Path,
        stand_ins: Mapping[str, images.Image] | None = None,
        connect_to=None,
    ) -> None:
        self._cluster = connect_to
        self._root = data_dir.absolute()
        self._images = [*(stand_ins or {}).items(), ("*", images.host())]
        self._bwrap = str(tool("bwrap"))
        self._running: dict[str, list[_Running]] = {}
        self._logs: dict[tuple[str, str, str], Log] = {}
        probe = [self._bwrap, *_ISOLATION, *_root_options(images.host()), "/bin/sh", "-c", ":"]
        run("bubblewrap, which needs user namespaces to be allowed,", probe)

    async def start(
        self, client: WritableClient, pod: Json, spec: Json, exited: Callable[[Exit], None]
    ) -> Container:
        image = next(image for name, image in self._images if fnmatchcase(spec["image"], name))
        variables = await inputs.environment(client, pod, spec)
        command = [inputs.expand(word, variables) for word in spec.get("command", ())]
        command = command or list(image.entrypoint)
        command += (inputs.expand(word, variables) for word in spec.get("args", ()))
        if not command:
            message = f"no command specified, and the stand-in for {spec['image']} has none"
            raise CannotStart("CreateContainerError", message)

        directory = self._directory(pod) / "containers" / spec["name"]
        hostname, workdir = pod["metadata"]["name"][:63], spec.get("workingDir", "/")
        options = [*_ISOLATION, "--hostname", hostname, *_root_options(image)]
        # As in a real container, process 1 ignores the signals that it does not handle.
        if not pod["spec"].get("shareProcessNamespace"):
            options.append("--as-pid-1")
        try:
            if self._cluster:
                options += (
                    "--share-net",
                    *await account.options(client, self._cluster, pod, directory),
                )
            options += await volumes.mounts(client, self._root, pod, spec)
            directory.mkdir(parents=True, exist_ok=True)
            (directory / "message").write_bytes(b"")
        except OSError as error:
            raise CannotStart("CreateContainerError", str(error)) from None
        options += "--bind", str(directory / "message"), spec["terminationMessagePath"]
        options += "--dir", workdir, "--chdir", workdir
        defaults = {"PATH": images.PATH, "HOME": "/root", "HOSTNAME": hostname}
        for name, value in (defaults | variables).items():
            options += "--setenv", name, value

        meta = pod["metadata"]
        log = self._logs[meta["namespace"], meta["name"], spec["name"]] = Log()
        running = _Running(self._bwrap, [*options, "--", *command], spec, directory, log, exited)
        self._running.setdefault(pod["metadata"]["uid"], []).append(running)
        return running

    async def remove(self, pod: Json) -> None:
        name = pod["metadata"]["namespace"], pod["metadata"]["name"]
        self._logs = {key: log for key, log in self._logs.items() if key[:2] != name}
        if tasks := [running.task for running in self._running.pop(pod["metadata"]["uid"], ())]:
            await asyncio.wait(tasks)
        shutil.rmtree(self._directory(pod), ignore_errors=True)

    async def logs(self, request):
        return await answer(request, self._logs.get(tuple(request.match_info.values())))

    def _directory(self, pod: Json) -> Path:
        return self._root / "pods" / str(pod["metadata"]["uid"])


def _root_options(image: images.Image) -> list[str]:
    binds = (("--ro-bind", str(source), inner) for inner, source in image.files.items())
    links = (("--symlink", target, inner) for inner, target in image.links.items())
    return [word for option in (*binds, *links) for word in option]


class _Running:
    def __init__(
        self,
        bwrap: str,
        arguments: list[str],
        spec: Json,
        directory: Path,
        log: Log,
        exited: Callable[[Exit], None],
    ) -> None:
        self._spec, self._log, self._is_pid_1 = spec, log, "--as-pid-1" in arguments
        self._message, self._status = directory / "message", directory / "status"
        self._status.write_bytes(b"")
        self.task = asyncio.create_task(self._run(bwrap, arguments))
        self.task.add_done_callback(lambda _: setattr(log, "open", False))
        self.task.add_done_callback(
            lambda task: None if task.cancelled() else exited(task.result())
        )

    def terminate(self) -> None:
        self._send(signal.SIGTERM)

    def kill(self) -> None:
        self._send(signal.SIGKILL)

    def _send(self, how: signal.Signals) -> None:
        if self.task.done():
            return
        with suppress(psutil.NoSuchProcess):
            pid = self._told().get("child-pid")
            processes = [psutil.Process(pid)] if pid else []
            if processes and not self._is_pid_1 and how != signal.SIGKILL:
                processes = sorted(processes[0].children(), key=lambda p: p.create_time())
            if processes:
                processes[0].send_signal(how)
            else:
                asyncio.get_running_loop().call_later(0.01, self._send, how)

    def _told(self) -> Json:
        """What bubblewrap has reported: the command's pid, and its exit code if it did start."""
        *lines, _ = self._status.read_text().split("\n")
        return {key: value for line in lines for key, value in json.loads(line).items()}

    async def _run(self, bwrap: str, arguments: list[str]) -> Exit:
        try:
            with self._status.open("ab") as status:
                child = await asyncio.create_subprocess_exec(
                    *(bwrap, "--json-status-fd", str(status.fileno()), *arguments),
                    stdin=DEVNULL,
                    stdout=PIPE,
                    stderr=PIPE,
                    pass_fds=[status.fileno()],
                    start_new_session=True,
                )
        except (OSError, ValueError) as error:  # Arguments that are too long, or hold a NUL.
            return Exit(128, str(error), "StartError")
        assert child.stdout and child.stderr
        await asyncio.gather(self._log.copy(child.stdout), self._log.copy(child.stderr))
        await child.wait()
        code = self._told().get("exit-code")
        if code is None:
            return Exit(128, self._log.tail(1).decode(errors="replace").strip(), "StartError")
        message = self._message.read_bytes()[-_MESSAGE_BYTES:]
        if code and not message and self._spec["terminationMessagePolicy"] != "File":
            message = self._log.tail(80)[-2048:]
        return Exit(code, message.decode(errors="replace"))
