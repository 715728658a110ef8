"""The output wrapper, run by a real busybox in a temporary directory."""

import os
import signal
import subprocess
import sys

import pytest

from podwake.controllers.workflow.engine import helpers, outputs, wrapping
from podwake.controllers.workflow.engine.errors import Invalid
from podwake.controllers.workflow.engine.nodes import Values
from podwake.controllers.workflow.engine.pod_draft import Wrapping
from podwake.controllers.workflow.engine.spec import Parameter, ValueFrom
from tests.support.kubelet.inputs import expand

LIMIT = 256 * 1024


class WrappedCommand:
    def __init__(self, directory, busybox, program, files=(), result=True):
        self.message = directory / "message"
        self.declared = Values([Parameter(name=f, value_from=ValueFrom(path=f)) for f in files])
        main = {"name": "main", "terminationMessagePath": str(self.message)}
        settings = Wrapping("always", result, [*files])
        words = wrapping.command(main | {"command": [sys.executable, "-c"]}, settings, 2)
        here = {helpers.BUSYBOX: str(busybox), helpers.STATE: str(directory)}
        command = [here.get(word) or expand(word, {}) for word in words]
        self.process = subprocess.Popen(
            [*command, program],
            cwd=directory,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )

    def outputs(self):
        self.stdout, self.stderr = self.process.communicate()
        assert self.message.stat().st_size <= 4096
        return outputs.read(self.declared, self.message.read_text(), self.stdout + self.stderr)


@pytest.fixture
def step(tmp_path, busybox):
    return lambda *args, **options: WrappedCommand(tmp_path, busybox, *args, **options)


def test_the_result_is_stdout_alone_and_files_come_back_as_they_are(step):
    program = r"""
import sys
print("é $$ 'out'\n"); print("noise", file=sys.stderr)
open("a b", "w").write("1,2\n"); open("empty", "w")
sys.exit(3)
"""
    run = step(program, files=["a b", "absent", "empty"])
    values = run.outputs()
    assert values.result == "é $$ 'out'\n"
    assert [p.value for p in values.parameters] == ["1,2", None, ""]
    assert (run.stdout.decode(), run.stderr) == ("é $$ 'out'\n\n", b"noise\n")
    assert run.process.returncode == 3


def test_stdout_is_not_reported_unless_it_is_used(step):
    assert step("print('secret')", result=False).outputs().result is None


@pytest.mark.parametrize("size", [695, 700, 705, 3000, 3005, 3010, LIMIT])
def test_outputs_of_any_size_up_to_the_limit_arrive_whole(step, size):
    assert step(f"print('x' * {size})").outputs().result == "x" * size


@pytest.mark.parametrize("size", [600, 700, 2900])
def test_outputs_survive_ten_injected_containers(step, size):
    run = step(f"print('x' * {size})")
    run.outputs()
    kept = run.message.read_text()[: 12 * 1024 // 12]
    assert outputs.read(Values(), kept, run.stderr).result == "x" * size


def test_a_log_with_a_line_missing_is_noticed(step):
    run = step("print('x' * 10_000)")
    run.outputs()
    with pytest.raises(Invalid, match="incomplete"):
        outputs.read(Values(), run.message.read_text(), run.stderr[5000:])


@pytest.mark.parametrize("text", [f"'x' * {LIMIT + 1}", f"'x' * {LIMIT} + '\\n' + 'y' * {LIMIT}"])
def test_past_the_limit_is_an_error_and_the_command_still_finishes(step, text):
    run = step(f"print({text})")
    with pytest.raises(Invalid, match="larger than the limit of 256 KiB"):
        run.outputs()
    assert run.process.returncode == 0


@pytest.mark.parametrize("sent", [signal.SIGTERM, signal.SIGINT, signal.SIGQUIT])
def test_signals_reach_the_command(step, sent):
    run = step(f"""
import signal, sys, time
assert signal.getsignal({sent.value}) != signal.SIG_IGN
signal.signal({sent.value}, lambda *_: sys.exit(7))
print("ready", flush=True); time.sleep(60)
""")
    assert run.process.stdout.readline() == b"ready\n"
    run.process.send_signal(sent)
    assert (run.outputs().result, run.process.returncode) == ("ready", 7)


def test_a_command_killed_by_a_signal_gives_the_usual_code(step):
    run = step("import os; os.kill(os.getpid(), 9)")
    assert (run.outputs().result, run.process.returncode) == ("", 137)


@pytest.mark.long
def test_a_process_left_behind_does_not_hold_the_step_open(step):
    run = step("import subprocess as s; print(s.Popen(['sleep', '600'], stderr=s.DEVNULL).pid)")
    os.kill(int(run.outputs().result), signal.SIGKILL)
    assert run.process.returncode == 0
