"""Outputs never replace an input, arrive together or not at all, and keep their permissions."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import fairexplain as fx
from fairexplain.io import staging
from fairexplain.io.output import write_text

posix = pytest.mark.skipif(os.name != "posix", reason="uses POSIX permissions and links")


def contents(folder="."):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.fixture
def lock(monkeypatch):
    "Make files of one name impossible to replace, as they are while Excel has them open."

    def locking(name):
        replace = os.replace

        def guarded(source, target):
            if Path(target).name == name and ".partial-" not in str(target):
                raise PermissionError(13, "Permission denied", str(target))
            replace(source, target)

        monkeypatch.setattr(os, "replace", guarded)

    return locking


@posix
@pytest.mark.parametrize("out", ["new/../recs.csv", "link/recs.csv", "alias.csv", "new/deeper/../../groups.csv"])
def test_no_name_for_an_input_is_accepted_as_an_output(files, run, out):
    Path("link").symlink_to(".")
    Path("alias.csv").symlink_to("recs.csv")
    before = Path("recs.csv").read_bytes()
    result = run("rerank", "recs.csv", *files, "--out", out)
    assert result.exit_code == 2 and "is an input" in result.stderr
    assert Path("recs.csv").read_bytes() == before and not Path("new").exists()


def test_an_audit_does_not_overwrite_its_input_either(files):
    Path("recs.csv").rename("lists.csv")
    with pytest.raises(fx.InputError, match="is an input"):
        fx.audit("ratings.csv", "groups.csv", recs="lists.csv", out="new/..")


@pytest.mark.parametrize("locked", ["lists.csv", "policy.json"])
def test_lists_and_policy_arrive_together_or_not_at_all(files, run, lock, locked):
    write_text("earlier", "lists.csv")
    write_text("earlier", "serving/policy.json")
    before = contents()
    lock(locked)
    result = run("rerank", "recs.csv", *files, "--out", "lists.csv", "--policy", "serving/policy.json")
    assert result.exit_code == 2 and locked in result.stderr and ".partial" not in result.stderr
    assert contents() == before


def test_a_locked_file_leaves_a_whole_folder_as_it_was(tmp_path, lock):
    for name in ("a.csv", "obsolete.csv", "z.csv"):
        (tmp_path / name).write_text("earlier")
    before = contents(tmp_path)
    lock("z.csv")
    with pytest.raises(fx.InputError, match="Earlier results are intact"), staging.all_or_nothing() as stage:
        stage.remove(tmp_path / "obsolete.csv")
        for name in ("a.csv", "brand-new.csv", "z.csv"):
            stage.file(tmp_path / name).write_text("new")
    assert contents(tmp_path) == before


@posix
def test_a_private_file_stays_private_and_a_new_one_is_ordinary(tmp_path):
    (tmp_path / "private.csv").touch(0o600)
    (tmp_path / "ordinary.csv").touch()
    write_text("new", tmp_path / "private.csv")
    write_text("new", tmp_path / "new.csv")
    assert (tmp_path / "private.csv").stat().st_mode & 0o777 == 0o600
    assert (tmp_path / "new.csv").stat().st_mode == (tmp_path / "ordinary.csv").stat().st_mode


def test_compressed_parquet_is_refused_before_any_work(files, run):
    result = run("rerank", "missing.csv", *files, "--out", "o.parquet.gz")
    assert result.exit_code == 2 and "compressed already" in result.stderr


HOLD_A_SCRATCH_FOLDER = """
import sys
from fairexplain.io.staging import all_or_nothing

with all_or_nothing() as stage:
    print(stage.folder(sys.argv[1]), flush=True)
    input()
"""


def test_a_killed_runs_scratch_is_removed_and_a_live_ones_is_not(tmp_path):
    (tmp_path / ".partial-of-my-own").mkdir()
    words = [sys.executable, "-c", HOLD_A_SCRATCH_FOLDER, tmp_path]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        scratch = Path(other.stdout.readline().decode().strip())
        write_text("first", tmp_path / "a.txt")
        assert scratch.is_dir()
        other.kill()
    write_text("second", tmp_path / "a.txt")
    assert sorted(path.name for path in tmp_path.iterdir()) == [".partial-of-my-own", "a.txt"]
