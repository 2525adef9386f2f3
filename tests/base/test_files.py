import os
import stat

import pytest

from watchbill.base.files import PRIVATE, write_file


def test_a_file_is_synced_before_it_takes_the_name_and_its_folder_after(tmp_path, monkeypatch):
    path, synced = tmp_path / "config.toml", []
    path.write_text("old")
    monkeypatch.setattr(os, "fsync", lambda fd: synced.append((os.fstat(fd), path.read_text())))

    write_file(path, "新")

    assert [(status.st_ino, text) for status, text in synced] == [
        (path.stat().st_ino, "old"),
        (tmp_path.stat().st_ino, "新"),
    ]


@pytest.mark.parametrize(("mode", "expected"), [(None, 0o755), (PRIVATE, 0o600)])
def test_permissions_are_kept_unless_given(tmp_path, mode, expected):
    path = tmp_path / "check.sh"
    path.touch()
    path.chmod(0o755)

    write_file(path, b"new", mode=mode)

    assert stat.S_IMODE(path.stat().st_mode) == expected


def test_a_write_that_fails_leaves_the_old_file_and_no_other(tmp_path):
    path = tmp_path / "token"
    write_file(path, "first", overwrite=False)

    with pytest.raises(FileExistsError):
        write_file(path, "second", overwrite=False)
    with pytest.raises(UnicodeEncodeError):
        write_file(path, "\ud800")

    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("token", "first")]
