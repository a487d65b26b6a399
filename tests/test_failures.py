"""Interrupted runs, full disks, limits and bad downloads lose nothing."""

import gzip
import hashlib
import io
import os
import signal
import ssl
import subprocess
import sys
import threading
import time
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pandas as pd
import psutil
import pytest

import fairexplain as fx
from fairexplain.io import named
from fairexplain.io.downloads import Download
from fairexplain.io.groups import read_groups

linux = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's limits and signals")


def command(*words, first=""):
    "The arguments that run our command in a new process, after the Python code `first`."
    return [sys.executable, "-c", f"{first}\nfrom fairexplain.cli import app; app()", *map(str, words)]


def wait_for_kernels(process):
    "The notebook kernels of a running command, once they have loaded enough to be at work."
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        kernels = [child for child in process.children() if child.memory_info().rss > 1e8]
        if kernels:
            return kernels
        time.sleep(0.05)
    pytest.fail("no kernel started")


def heed_ctrl_c():
    "Tests that a script runs in the background ignore it, and would pass that on."
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@linux
@pytest.mark.parametrize("fault", ["ctrl-c", "terminated", "killed kernel"])
def test_an_interrupted_reproduction_leaves_earlier_results_and_no_process(tmp_path, fault):
    report = tmp_path / "report"
    report.mkdir()
    (report / "notes.txt").write_text("earlier")
    words = command("reproduce", "configre", "--quick", "--out", report)
    process = psutil.Popen(words, stderr=subprocess.PIPE, text=True, preexec_fn=heed_ctrl_c)
    kernels = wait_for_kernels(process)
    if fault == "killed kernel":
        kernels[0].kill()
    else:
        process.send_signal(signal.SIGINT if fault == "ctrl-c" else signal.SIGTERM)
    _, errors = process.communicate(timeout=60)
    _, still_alive = psutil.wait_procs(kernels, timeout=10)
    assert process.returncode != 0 and "Traceback" not in errors
    assert not still_alive
    assert {file.name: file.read_text() for file in report.glob("[!.]*")} == {"notes.txt": "earlier"}


def test_an_audit_that_is_interrupted_while_it_saves_keeps_the_last_one(small, tmp_path, monkeypatch):
    clicks = small.ratings.frame()[["user", "item"]]
    fx.audit(clicks, out=tmp_path)
    before = {path.name: path.read_bytes() for path in tmp_path.iterdir()}

    def ctrl_c(facts):
        raise KeyboardInterrupt

    monkeypatch.setattr("fairexplain.auditing.saved.notebook", ctrl_c)
    with pytest.raises(KeyboardInterrupt):
        fx.audit(clicks, k=3, out=tmp_path)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == before


@linux
def test_a_failed_write_keeps_the_earlier_file(files):
    Path("lists.csv").write_text("earlier")
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))"
    words = command("rerank", "recs.csv", *files, "--method", "cpfair", "--out", "lists.csv", first=limit)
    result = subprocess.run(words, capture_output=True, text=True)
    assert result.returncode == 2 and "Cannot write" in result.stderr
    assert Path("lists.csv").read_text() == "earlier" and not list(Path().glob(".*"))


def write_huge(name):
    "Make a file that is cheap to store, and far too large to read."
    block = b"1,1,1\n" * 2**20
    if name.endswith("gz"):
        Path(name).write_bytes(gzip.compress(block) * 500)
    elif name.endswith("parquet"):
        import pyarrow as pa
        import pyarrow.parquet as pq

        ones = pa.chunked_array([pa.array([1] * 10**6)] * 20)
        pq.write_table(pa.table({"user": ones, "item": ones}), name)
    elif name.endswith("csv"):
        Path(name).touch()
        os.truncate(name, 2**33)
    else:
        with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("sheet.csv", block * 20)


ALLOW_256_MIB_MORE = """
import resource, psutil, fairexplain.commands.measure
size = psutil.Process().memory_info().vms + 2**28
resource.setrlimit(resource.RLIMIT_AS, (size, size))
"""


@linux
@pytest.mark.parametrize("name", ["bomb.csv.gz", "bomb.zip", "bomb.xlsx", "bomb.parquet", "large.csv"])
def test_huge_inputs_are_refused_under_a_memory_cap(files, name):
    write_huge(name)
    words = command("measure", name, *files, first=ALLOW_256_MIB_MORE)
    result = subprocess.run(words, capture_output=True, text=True)
    assert result.returncode == 2 and name in result.stderr
    assert "times its size" in result.stderr or "GiB of memory" in result.stderr


def test_too_many_groups_are_refused():
    with pytest.raises(fx.InputError, match="limit is 1,000,000"):
        read_groups(pd.DataFrame({"item": range(1_000_001), "label": range(1_000_001)}))


@pytest.fixture
def server(tmp_path, monkeypatch):
    "A loopback server that sends `server.body`, and an empty cache."

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Length", self.server.length or len(self.server.body))
            self.end_headers()
            self.wfile.write(self.server.body)

        def log_message(self, *_):
            pass

    monkeypatch.delenv("FAIREXPLAIN_DATA", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("pooch.os_cache", lambda _: tmp_path)
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.length = None  # the length that it claims, if not the true one
        server.url = f"http://127.0.0.1:{server.server_port}/"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_only_a_whole_download_is_used(server, monkeypatch, tmp_path):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("ml-25m/ratings.csv", "userId,movieId,rating\n1,2,3\n")
    good = buffer.getvalue()
    monkeypatch.setattr(
        named, "DOWNLOADS", {"ml-25m": Download(server.url + "a.zip", hashlib.sha256(good).hexdigest())}
    )
    cut_off = good[:50]
    altered = good[:-1] + b"x"
    server.length = len(good)
    for body in (cut_off, altered):
        server.body = body
        with pytest.raises(fx.InputError, match="FOLDER/ml-25m/ratings.csv, and set FAIREXPLAIN_DATA"):
            fx.load("ml-25m")
        assert not list(tmp_path.rglob("*"))
    server.body = good
    assert list(fx.load("ml-25m").ratings.value) == [3]
    server.body = b""  # the second load must come from the cache
    assert list(fx.load("ml-25m").ratings.value) == [3]


def test_songs_come_from_one_file_whose_rows_are_counted(server, monkeypatch):
    monkeypatch.setattr(named, "DOWNLOADS", {"configre/songs.csv": Download(server.url + "songs.csv", rows=3)})
    server.body = b"user_id,song_id,rating,country,continent\n1,a,5,Peru,SA\n"
    with pytest.raises(fx.InputError, match="damaged"):
        fx.load("songs")
    server.body += b"1,b,4,Canada,NA\n"
    assert list(fx.load("songs").groups.levels["continent"].groups) == ["NA", "SA", "unknown"]


def test_songs_take_the_columns_that_the_user_names(server, monkeypatch, two_countries):
    monkeypatch.setattr(named, "DOWNLOADS", {"configre/songs.csv": Download(server.url + "songs.csv")})
    server.body = b"user_id,item_id,song_id,rating,country\n1,0,a,5,Peru\n1,1,b,4,Chile\n"
    recs = pd.DataFrame({"user": [1], "item": ["a"]})
    with pytest.raises(fx.InputError, match="could each be the item"):
        fx.measure(recs, "songs")
    assert fx.measure(recs, "songs", columns={"item": "song_id"}).disparity == {"country": 1}


def test_a_failed_download_gives_its_cause(server, monkeypatch):
    def expired(*_, **__):
        cause = ssl.SSLCertVerificationError()
        cause.verify_message = "certificate has expired"
        raise OSError("Max retries exceeded") from cause

    monkeypatch.setattr("pooch.retrieve", expired)
    with pytest.raises(fx.InputError, match="certificate has expired.*by hand.*checksum is 50d2"):
        fx.load("ml-100k")
