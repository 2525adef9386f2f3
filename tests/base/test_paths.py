import pytest

from watchbill.base import paths
from watchbill.sandbox.reach import Access, Reach, Rule


@pytest.mark.parametrize(
    ("path", "folder", "expected"),
    [("/a/b", "/a", True), ("/a", "/a/", True), ("/a", "/", True), ("/ab", "/a", False)],
)
def test_a_path_is_within_its_folders(path, folder, expected):
    assert paths.is_within(path, folder) is expected


def test_another_spelling_counts_where_the_file_system_takes_it(tmp_path, monkeypatch):
    if paths.MAY_IGNORE_CASE:
        (tmp_path / "Caf\u00e9").mkdir()
        same = (tmp_path / "cafe\u0301").exists()
        assert paths.is_within(tmp_path / "cafe\u0301/menu", tmp_path / "Caf\u00e9") == same
        return
    for name in ("Caf\u00e9", "Two", "two"):
        (tmp_path / name).mkdir()
    (tmp_path / "cafe\u0301").symlink_to("Caf\u00e9")  # One folder under two names, as on macOS.
    assert not paths.is_within(tmp_path / "cafe\u0301/menu", tmp_path / "Caf\u00e9")

    monkeypatch.setattr(paths, "MAY_IGNORE_CASE", True)

    assert paths.is_within(tmp_path / "cafe\u0301/menu", tmp_path / "Caf\u00e9")
    assert paths.is_within(tmp_path / ".GIT/config", tmp_path / ".git")
    assert not paths.is_within(tmp_path / "two/menu", tmp_path / "Two")
    reach = Reach(tmp_path, (Rule(tmp_path, Access.WRITE), Rule(tmp_path / ".env", Access.HIDDEN)))
    assert [reach.access(tmp_path / name) for name in (".ENV", "a")] == [
        Access.HIDDEN,
        Access.WRITE,
    ]
