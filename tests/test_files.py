import os
import stat

import pytest

from chyll.data.files import check_writable, write_atomically
from chyll.errors import InputError

as_user = pytest.mark.skipif(
    not hasattr(os, "geteuid") or os.geteuid() == 0, reason="permissions do not bind this user"
)


def test_checking_touches_nothing(tmp_path):
    old = tmp_path / "old"
    old.write_bytes(b"old")
    before = old.stat().st_mtime_ns
    check_writable(old)
    check_writable(tmp_path / "new")
    assert list(tmp_path.iterdir()) == [old]
    assert (old.read_bytes(), old.stat().st_mtime_ns) == (b"old", before)


@pytest.mark.parametrize("action", [check_writable, lambda path: write_atomically(path, b"")])
@pytest.mark.parametrize(
    ("name", "message"),
    [
        (".", "is a folder"),
        ("missing/file", "does not exist"),
        ("x" * 300, "Cannot write"),
        ("a\0b", "not a file name"),
    ],
)
def test_bad_paths_are_refused(tmp_path, action, name, message):
    with pytest.raises(InputError, match=message):
        action(tmp_path / name)
    assert not list(tmp_path.iterdir())


@as_user
def test_read_only_places_are_refused(tmp_path):
    (tmp_path / "folder").mkdir(0o500)
    (tmp_path / "file").touch(0o400)
    for path in (tmp_path / "folder" / "new", tmp_path / "file"):
        with pytest.raises(InputError, match="Cannot write"):
            check_writable(path)


def test_permissions_are_the_usual_ones_or_those_of_the_old_file(tmp_path):
    usual, path = tmp_path / "usual", tmp_path / "file"
    usual.touch()
    write_atomically(path, b"one")
    assert path.stat().st_mode == usual.stat().st_mode
    path.chmod(0o640)
    write_atomically(path, b"two")
    assert (path.read_bytes(), stat.S_IMODE(path.stat().st_mode)) == (b"two", 0o640)


def test_a_link_is_followed(tmp_path):
    link = tmp_path / "link"
    link.symlink_to("target")
    write_atomically(link, b"new")
    assert link.is_symlink()
    assert (tmp_path / "target").read_bytes() == b"new"


def test_a_pipe_is_written_to_and_stays(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    write_atomically(pipe, b"through")
    assert os.read(reader, 99) == b"through"
    os.close(reader)
    assert pipe.is_fifo()


def test_a_failed_write_leaves_the_old_file_whole(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    path = tmp_path / "file"
    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(InputError, match="No space left"):
        write_atomically(path, b"new")
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == b"old"
