"""A password or token in a URL is used, and is neither printed nor stored."""

import base64
import contextlib
import gzip
import http.server
import json
import os
import shutil
import stat
import threading
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.cells import add_four_shapes
from tests.command import vcl_command, write_sweep
from vcl import credentials
from vcl.backbones.tiny.spec import TINY_WEIGHTS
from vcl.data.cache import NodeCache
from vcl.planning.overrides import parse_assignment, split_arguments

SECRET = "hunter2"


@pytest.mark.parametrize(
    ("url", "public"),
    [
        ("ftp://me:hunter2@host:21/data", "ftp://me@host:21/data"),
        ("sftp://me:hun@ter2@host/data", "sftp://me@host/data"),
        ("https://me:hunter2@host/w.pt", "https://host/w.pt"),
        ("ftp://me@uni.edu:hunter2@host/x", "ftp://me@uni.edu@host/x"),
        ("ftp://me:hun'ter2@host/x", "ftp://me@host/x"),
        ("HTTPS://me:hunter2@host/x", "HTTPS://host/x"),
        ("https://hunter2@host/w.pt", "https://host/w.pt"),
        ("s3://KEY:hun/ter2@bucket/vcl", "s3://bucket/vcl"),
        ("https://host/w.pt?id=3&access_token=hunter2", "https://host/w.pt?id=3"),
        ("https://host/w.pt?X-Amz-Date=1&X-Amz-Signature=hunter2", "https://host/w.pt"),
        *(
            (it, it)
            for it in ["https://host:8080/a@2x.png", "s3://bucket/a@b/c?.mp4", "sftp://me@host/a"]
        ),
    ],
)
def test_what_is_taken_out_is_put_back(url, public, monkeypatch):
    monkeypatch.setattr(credentials, "_given", {})
    assert credentials.set_aside(f"Cannot read '{url}' now") == f"Cannot read '{public}' now"
    assert credentials.with_credentials(public) == url
    assert credentials.with_credentials("https://elsewhere/w.pt") == "https://elsewhere/w.pt"


@pytest.mark.parametrize("url", ["https://me:hunter2@h/{}.pt", "https://h/{}.pt?token=hunter2"])
def test_each_url_of_an_axis_keeps_its_own_secret(url, monkeypatch, capsys):
    monkeypatch.setattr(credentials, "_given", {})
    _, [override] = split_arguments(["s", f"backbone.weights={url.format('a')},{url.format('b')}"])
    _, values = parse_assignment(override)
    assert values == ["https://h/a.pt", "https://h/b.pt"]
    assert [*map(credentials.with_credentials, values)] == [*map(url.format, "ab")]
    assert SECRET not in capsys.readouterr().err


@given(st.text("ab:/@?&=.key3 ", max_size=30))
def test_redacting_twice_changes_nothing_more(text):
    once = credentials.redact(f"https://{text}")
    assert credentials.redact(once) == once


@contextlib.contextmanager
def server_with_a_password(folder):
    class Handler(http.server.SimpleHTTPRequestHandler):
        def send_head(self):
            expected = "Basic " + base64.b64encode(f"me:{SECRET}".encode()).decode()
            if self.headers["Authorization"] == expected or self.path.endswith(f"token={SECRET}"):
                return super().send_head()
            return self.send_error(401)

        def log_message(self, *arguments):
            pass

    with http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(Handler, directory=folder)
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def files_with_the_secret(store):
    files = (path for path in Path(store.url).rglob("*") if path.is_file())
    contents = {
        it: gzip.decompress(it.read_bytes()) if it.suffix == ".gz" else it.read_bytes()
        for it in files
    }
    return [path for path, content in contents.items() if SECRET.encode() in content]


@pytest.mark.parametrize("on_ray", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_data_and_weights_behind_a_password(store, tmp_path, on_ray, request):
    where = ("--address", request.getfixturevalue("ray_address")) if on_ray else ("--debug",)
    add_four_shapes(tmp_path / "unused", tmp_path / "www/videos")
    shutil.copy(TINY_WEIGHTS, tmp_path / "www/tiny.safetensors")

    def command(*arguments, **variables):
        ran = vcl_command(*arguments, "--store", store.url, env=os.environ | variables)
        assert SECRET not in ran.stdout + ran.stderr
        return ran

    with (
        server_with_a_password(tmp_path / "www") as host,
        server_with_a_password(tmp_path / "www") as other,
    ):
        root = f"http://me:{SECRET}@{host}/videos"
        added = command("data", "add", "mine", root)
        assert added.returncode == 0, added.stderr
        assert "Later commands take it from $VCL_CREDENTIALS" in added.stderr

        cell = {
            "method.name": "nearest_mean",
            "data.name": "mine",
            "tasks.count": 2,
            "data.frames": 3,
        }
        weights = {"backbone.weights": f"http://{other}/tiny.safetensors?token={SECRET}"}
        sweep = write_sweep(tmp_path / "sweep.yaml", cell | weights)
        ran = command("run", sweep, *where, VCL_CREDENTIALS=root)
        assert ran.returncode == 0, ran.stderr
        assert files_with_the_secret(store) == []

        # As the first release stored it.
        manifest = json.loads(store.files.read("datasets/mine/1.json")) | {"root": root}
        store.files.write("datasets/mine/1.json", json.dumps(manifest).encode())
        assert host in command("data", "show", "mine").stdout
        if on_ray:
            ran = command("run", sweep, "data.frames=5", "--debug", VCL_CACHE_GB="0")
            assert ran.returncode == 0


def test_the_cache_is_the_users_alone(tmp_path):
    (old := tmp_path / "old/arrays-1").mkdir(0o755, parents=True)
    for folder in (tmp_path / "new", old.parent):
        NodeCache(folder).put("key", np.zeros(1))
    assert {stat.S_IMODE(it.stat().st_mode) for it in (tmp_path / "new", old)} == {0o700}
