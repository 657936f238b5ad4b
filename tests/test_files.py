import errno
import os

import pytest

from pgmx._files import replacing, write_text
from pgmx.models import LabelFactorization


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    write_text(path := tmp_path / "model.json", "old")
    with pytest.raises(OSError, match="full"), replacing(path) as draft:
        draft.write_text("half of the n")
        raise OSError(errno.ENOSPC, "The disk is full")
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


@pytest.mark.skipif(os.name != "posix", reason="needs links and permission bits")
def test_links_and_permissions_are_kept(tmp_path):
    write_text(path := tmp_path / "model.json", "old")
    path.chmod(0o640)
    (link := tmp_path / "latest").symlink_to(path)
    write_text(link, "née")
    assert (path.read_bytes(), link.is_symlink()) == ("née".encode(), True)
    assert path.stat().st_mode & 0o777 == 0o640


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="no folder .*absent"):
        write_text(tmp_path / "absent" / "model.json", "")


def test_to_json_leaves_the_old_file_when_no_more_bytes_fit(tmp_path):
    resource = pytest.importorskip("resource")
    model = LabelFactorization([["a", "b"], ["c"]])
    model.to_json(path := tmp_path / "model.json")
    old, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(OSError, match="too large"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(old) // 2, limits[1]))
        try:
            model.to_json(path)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (old, [path])
