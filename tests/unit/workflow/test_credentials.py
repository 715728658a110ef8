"""Where a helper's credentials may go, with its script run by a real busybox."""

import os
import subprocess
from itertools import pairwise
from pathlib import Path

import pytest

from podwake.controllers.workflow.engine import helpers
from podwake.controllers.workflow.engine.artifacts import stores
from podwake.controllers.workflow.engine.spec.artifacts import Git
from tests.support.kubelet.inputs import expand
from tests.support.tools import tool
from tests.unit.workflow.test_artifacts import Stored, makes


@pytest.fixture
def run(tmp_path, busybox):
    tools = tmp_path / "bin"
    tools.mkdir()
    subprocess.run([busybox, "--install", "-s", tools], check=True)
    here = {helpers.BUSYBOX: busybox, helpers.BIN: tools, "/dev/termination-log": os.devnull}

    def run(helper, text="", **env):
        command = [here.get(word) or expand(word, {}) for word in helper.container("i")["command"]]
        env["HOME"] = str(tmp_path / "home")
        return subprocess.run(command, input=text, env=env, capture_output=True, text=True)

    return run


@pytest.mark.parametrize(
    ("repo", "asking", "told"),
    [
        ("https://git.example/a.git", "https://git.example/submodule.git", True),
        ("https://me@Git.example:443/a.git", "https://me@git.example/a.git", True),
        ("http://127.0.0.1:8000/a", "http://127.0.0.1:8000/a", True),
        ("https://git.example/a.git", "https://other.example/a.git", False),
        ("https://git.example/a.git", "http://git.example/a.git", False),
        ("git@git.example:a.git", "https://other.example/a.git", False),
    ],
)
def test_git_gives_its_password_only_to_the_repositorys_server(run, repo, asking, told):
    helper = helpers.Helper("h", "git", ["git"])
    exports = [c for c in stores.fetch(Git(repo=repo), helper, "item") if c[0] == "export"]
    helper.commands += [*exports, ["git", "credential", "fill"]]
    path = str(Path(tool("git")).parent)
    done = run(helper, f"url={asking}\n", PATH=path, LOGIN="me", PASSWORD="hunter2")
    assert ("password=hunter2" in done.stdout) == told


@pytest.mark.parametrize(("path", "code"), [("real/f", 0), ("link/f", 1), ("real/link", 1)])
def test_a_link_is_found_anywhere_in_a_path(run, tmp_path, path, code):
    root = tmp_path.resolve()
    (root / "real").mkdir()
    (root / "real" / "f").touch()
    (root / "real" / "link").symlink_to("f")
    (root / "link").symlink_to("real")
    helper = helpers.Helper("h", "busybox", [], [["no_links", str(root / path)]])
    assert run(helper).returncode == code


@pytest.mark.parametrize("archive", ["tar", "zip", "none"])
def test_an_output_is_checked_for_links_before_it_is_stored(archive):
    words = Stored(makes(archive={archive: {}})).advance().words("wf", "podwake-save-rclone")
    upload = words.index("upload")
    assert ("no_links", words[upload + 1]) in pairwise(words[:upload])
