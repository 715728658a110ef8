"""Unpacking an input artifact, by a real busybox in a temporary directory."""

import gzip
import io
import subprocess
import tarfile
import zipfile

import pytest

from podwake.controllers.workflow.engine import helpers
from tests.support.kubelet.inputs import expand

LINK, HARD = tarfile.SYMTYPE, tarfile.LNKTYPE


def tgz(*entries):
    """An entry is the name of a file, or a name, a type and a link's target."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for entry in entries:
            name, kind, target = (entry, tarfile.REGTYPE, "") if isinstance(entry, str) else entry
            info = tarfile.TarInfo(name)
            info.type, info.linkname, info.size = kind, target, int(kind == tarfile.REGTYPE)
            archive.addfile(info, io.BytesIO(b"x"))
    return buffer.getvalue()


def zipped(*names):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name in names:
            archive.writestr(name, "x")
    return buffer.getvalue()


@pytest.fixture
def unpack(tmp_path, busybox):
    """Returns the error, or else what the artifact holds. Nothing may appear anywhere else."""
    root = tmp_path / "a" / "b"
    work, tools, message = root / "work", tmp_path / "bin", tmp_path / "message"
    work.mkdir(parents=True)
    tools.mkdir()
    (root / "beside").write_text("untouched")
    subprocess.run([busybox, "--install", "-s", tools], check=True)

    def run(data, form="detect"):
        (work / "item").write_bytes(data)
        helper = helpers.Helper("h", "busybox", ["unpack"])
        helper.about("it", [["begin", str(work), "0"], ["unpack", form], ["place", f"{root}/out"]])
        here = {helpers.BUSYBOX: busybox, helpers.BIN: tools, "/dev/termination-log": message}
        command = [here.get(word) or expand(word, {}) for word in helper.container("i")["command"]]
        done = subprocess.run(command, env={"HOME": str(tmp_path / "home")}, capture_output=True)
        assert {path.name for path in root.parent.iterdir()} == {"b"}
        assert {path.name for path in root.iterdir()} <= {"work", "out", "beside"}
        assert (root / "beside").read_text() == "untouched"
        if done.returncode:
            assert not (root / "out").exists()
            return message.read_text()
        if (out := root / "out").is_file():
            return out.read_bytes()
        return sorted(str(path.relative_to(out)) for path in out.rglob("*"))

    return run


@pytest.mark.parametrize(
    ("data", "form", "expected"),
    [
        (tgz("file"), "detect", b"x"),
        (tgz("d/a", "d/e/b", ("d/e/up", LINK, "../a")), "detect", ["a", "e", "e/b", "e/up"]),
        (tgz("./a", "./.hidden"), "tar", [".hidden", "a"]),
        (tgz("d/a..b", ("d/h", HARD, "d/a..b")), "tar", ["a..b", "h"]),
        (tgz("-d/two\nlines"), "tar", ["two\nlines"]),
        (tgz("/a", "/b"), "tar", ["a", "b"]),
        (zipped("d/a", "d/b"), "zip", ["a", "b"]),
        (b"plain", "detect", b"plain"),
        (b"", "detect", b""),
        *((data, "detect", data) for data in (gzip.compress(b"text " * 500), zipped("a"))),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_unpacked(unpack, data, form, expected):
    assert unpack(data, form) == expected


@pytest.mark.parametrize(
    "entries",
    [
        ["../../beside"],
        ["d/../../../beside"],
        [("up", LINK, "../.."), "up/beside"],
        ["d/a", ("d/l", LINK, "/nowhere")],
        ["d/a", ("d/l", LINK, "../../beside")],
        ["d/a", ("d/l", LINK, "../../no/such/file")],
        ["d/a", ("d/here", LINK, "."), ("d/l", LINK, "here/..")],
        ["a", ("h", HARD, "../../beside")],
        [("only", LINK, "other")],
    ],
    ids=str,
)
def test_an_archive_cannot_reach_out_of_its_folder(unpack, entries):
    assert unpack(tgz(*entries)).startswith("it: ")


def test_the_names_in_a_zip_lose_their_unsafe_start(unpack):
    assert unpack(zipped("../../beside", "/a"), "zip") == ["a", "beside"]


def test_an_archive_that_is_cut_short_is_an_error(unpack):
    assert unpack(tgz(*(f"d/{n}" for n in range(300)))[:-200], "tar").startswith("it: ")
