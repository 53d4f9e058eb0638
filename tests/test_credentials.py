"""A password or token in a URL is used, and is neither printed nor stored."""

import json
import shutil
import stat
from contextlib import nullcontext

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tests.cells import add_four_shapes
from tests.command import call_vcl, vcl_command, write_sweep
from tests.made_up_secret import SECRET, files_with_the_secret, server_with_a_password
from vcl import credentials
from vcl.backbones.tiny.spec import TINY_WEIGHTS
from vcl.config.secrets import set_aside
from vcl.config.secrets_in_code import refuse_secrets_in
from vcl.data.cache import NodeCache
from vcl.environment import environment
from vcl.errors import InputError
from vcl.planning.overrides import parse_assignment, split_arguments
from vcl.store.files import absolute_url


@pytest.fixture(autouse=True)
def _nothing_known(monkeypatch):
    monkeypatch.setattr(credentials, "_given", {})
    monkeypatch.setattr(credentials, "_from_stores", {})


@pytest.mark.parametrize(
    ("url", "public"),
    [
        ("ftp://me:hunter2@host:21/data", "ftp://me@host:21/data"),
        ("sftp://me:hun@ter2@host/data", "sftp://me@host/data"),
        ("ftp://me@uni.edu:hunter2@host/x", "ftp://me@uni.edu@host/x"),
        ("HTTPS://me:hunter2@[::1]:80/x", "HTTPS://[::1]:80/x"),
        ("https://hunter2@host/w.pt", "https://host/w.pt"),
        ("https://me:hun\"te'r 2@host/x", "https://host/x"),
        ("https://host/w.pt?id=3&jwt=hunter2.", "https+query://host/w.pt"),
        ("https://host/w.pt?pwd=hun ter2", "https+query://host/w.pt"),
        ("https://me:hunter2@host/w.pt#token=hunter2", "https+query://host/w.pt"),
        *(
            (url, url)
            for url in ["https://host/a@2x.png", "s3://bucket/a@b/#1 c?.mp4", "sftp://me@host/a"]
        ),
    ],
)
def test_what_is_taken_out_is_put_back(url, public):
    assert set_aside(url) == public
    shown = public.replace("+query", "")
    assert credentials.redact(f"Cannot read '{url}': gone") == f"Cannot read '{shown}': gone"
    assert credentials.with_credentials(public) == url
    assert credentials.with_credentials("https://elsewhere/w.pt") == "https://elsewhere/w.pt"


@given(
    st.sampled_from(["https://me:{}@host/w", "ftp://me:{}@host:21/w", "https://host:80/w?x={}"]),
    st.text("1a:/@?#&=.,\"' ]\\", max_size=6),
    st.text("1a:/@?#&=.\"'\\", max_size=6),
    st.sampled_from(["", "key=", "key=https://other/w,", "zip://a::"]),
)
@settings(max_examples=300)
def test_any_secret_is_set_aside_or_refused_unshown(form, before, after, key):
    credentials._given.clear()
    # That would start the next URL of a list.
    assume("://" not in before + after)
    url = form.format(f"{before}{SECRET}{after}")
    try:
        kept = set_aside(key + url)
    except InputError as error:
        shown = str(error)
    else:
        shown = kept + credentials.redact(f"No {url}, and '{url}'.")
        assert credentials.with_credentials(kept.removeprefix(key)) == url
    assert SECRET not in shown
    if " " not in before:
        credentials._given.clear()
        assert SECRET not in credentials.redact(f"Another process says: '{url}'.")


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("https://me:123/hunter2@host/w.pt", "a password cannot be told from the port"),
        ("s3://KEY:hunter2/abc@bucket/vcl", "a password cannot be told from the port"),
        ("s3://bucket/vcl?secret=hunter2", "s3://bucket/vcl takes nothing of the form"),
        ("key=https://host/w.pt?sig=hunter2,mine.pt", "Quote each value"),
    ],
)
def test_an_ambiguous_url_is_refused(argument, message):
    refused = call_vcl("plan", "quickstart", argument)
    assert (refused.returncode, message in refused.stderr) == (2, True)
    assert SECRET not in refused.stderr


@pytest.mark.parametrize("form", ["{},{},{}", '"{}","{}", "{}"', "['{}', '{}', '{}']"])
def test_each_url_of_an_axis_keeps_its_own_query_or_none(form, monkeypatch):
    urls = ["https://h/w.pt?id=1", "https://h/w.pt?id=2", "https://h/w.pt"]
    _, [override] = split_arguments(["s", f"backbone.weights={form.format(*urls)}"])
    values = np.ravel(parse_assignment(override)[1]).tolist()
    assert values == ["https+query://h/w.pt", "https+query2://h/w.pt", "https://h/w.pt"]
    assert [*map(credentials.with_credentials, values)] == urls
    assert parse_assignment(f"backbone.weights={urls[1]}")[1] == [values[1]]

    # As in a later command.
    credentials._given.clear()
    monkeypatch.setenv("VCL_CREDENTIALS", " ".join(urls[:2]))
    assert [*map(credentials.with_credentials, values[:2])] == urls[:2]


def test_the_urls_that_earlier_releases_stored_still_connect():
    urls = ["https://h/w?id=1", "https://h/w?id=2", "https://h:8/a@2", 'ftp://me:hunter2"@h/a']
    classes = ["https://h/actions#Running", "https://h/actions#Jumping", "see https://h/a?b=c"]
    record = json.dumps({"urls": urls, "classes": classes}, separators=",:")
    read = json.loads(set_aside(record, stored=True))
    assert read["classes"] == classes
    assert SECRET not in str(read)
    assert [credentials.with_credentials(absolute_url(url)) for url in read["urls"]] == urls


def test_a_document_needs_only_the_credentials_of_its_own_urls(monkeypatch):
    known = ["ftp://me:a@used/videos", "ftp://me:b@unused", "https://h/1?t=c", "https://h/2?t=d"]
    monkeypatch.setenv("VCL_CREDENTIALS", " ".join(known))
    needed = credentials.credentials_for('["ftp://me@used/store", "https://h/2", "s3://b", "x"]')
    assert needed == ["ftp://me:a@used/store", "https://h/2?t=d"]


@pytest.mark.parametrize(
    ("line", "refused"),
    [
        ('URL = "https://me:hunter2@host/w.pt"', True),
        ('# ftp://me:123/hunter2@host or https://me:a"b@host', True),
        ("get('https://me:$hunter2@host/w.pt')", True),
        ("get('https://me:'+password+'@host/w.pt', 'ftp://me:$PASSWORD@host')", False),
        ("get('https://hunter2@host/w.pt')", True),
        ("get('https://host/w.pt?id=1&jwt=hunter2')", True),
        ("get('https://host/w.pt#token=hunter2')", True),
        ("get('https://host/w.pt?hunter2')", True),
        ("get(f'https://me:{password}@host/w.pt?jwt={token}')", False),
        ("get('https://host/w.pt?jwt=' + token)", False),
        ("get('https://host/w.pt?download=true', 'ssh://git@host/a')", False),
        ("# See https://host/forum?id=a1 and https://host/model.py#L12.", False),
        ("re.match(r'http://(.*?)/', f'tcp://{host}:{port}')", False),
    ],
)
def test_code_that_spells_out_a_secret_is_refused(line, refused):
    with pytest.raises(InputError, match=r"^mine\.py:2: this URL") if refused else nullcontext():
        refuse_secrets_in(f"import os\n{line}\n", "mine.py")


@pytest.mark.parametrize("on_ray", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_data_and_weights_behind_a_password(store, tmp_path, on_ray, request):
    where = ("--address", request.getfixturevalue("ray_address")) if on_ray else ("--debug",)
    add_four_shapes(tmp_path / "unused", tmp_path / "www/videos")
    shutil.copy(TINY_WEIGHTS, tmp_path / "www/tiny.safetensors")

    def command(*arguments, **variables):
        # As in a new process.
        credentials._given.clear()
        with environment(**variables):
            ran = (vcl_command if on_ray else call_vcl)(*arguments, "--store", store.url)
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
        weights = {"backbone.weights": f"http://{other}/tiny.safetensors?jwt={SECRET}"}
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
