import os
import pickle
import shutil
import socket
import stat
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest

from tests.s3_server import S3Server
from vcl.errors import InputError, StorageError
from vcl.store.files import Files, absolute_url, read_url

ODD_NAMES = [
    "a[1].avi",
    "a1.avi",
    "*",
    "#1 & 2; go!",
    "-rf",
    "café 動画",
    "100%25+x",
    "what?",
    "a=b",
]


@pytest.fixture(params=["disk", "s3"])
def files(request, tmp_path):
    return Files(
        tmp_path / "root" if request.param == "disk" else request.getfixturevalue("s3_url")
    )


def test_a_file_is_written_replaced_and_deleted(files):
    assert not files.exists("a/b")
    files.write("a/b", b"first")
    files.write("a/b", b"second")
    assert (files.read("a/b"), files.size("a/b"), files.exists("a/b")) == (b"second", 6, True)
    assert read_url(f"{files.url}/a/b") == pickle.loads(pickle.dumps(files)).read("a/b")
    files.delete("a/b")
    files.delete("a/b")
    for request in (files.read, files.size):
        with pytest.raises(FileNotFoundError):
            request("a/b")


def test_odd_names_are_never_read_as_patterns(files):
    for name in ODD_NAMES:
        assert files.create(f"[x] #/{name}", name.encode())
    assert files.names("[x] #") == sorted(ODD_NAMES)
    assert files.names("[x] #", "a[") == ["a[1].avi"]
    assert files.read_many([f"[x] #/{name}" for name in ODD_NAMES]) == list(
        map(str.encode, ODD_NAMES)
    )
    files.delete("[x] #/*")
    files.delete("[x] #/a[1].avi")
    assert files.names("[x] #") == sorted(set(ODD_NAMES) - {"*", "a[1].avi"})


def test_a_listing_holds_the_names_directly_in_a_folder(files):
    for path in ("d/ab", "d/ac", "d/b", "d/ad/a1", "d/ad/x", "d/e/af", "dd/ag"):
        files.write(path, b"x")
    assert files.names("d") == ["ab", "ac", "ad", "b", "e"]
    assert files.names("d", "a") == ["ab", "ac", "ad"]
    assert files.names("d", "ab") == ["ab"]
    assert files.names("") == ["d", "dd"]
    assert files.names("d", "z") == files.names("absent") == files.names("absent", "a") == []


def test_a_listing_shows_what_another_client_wrote(files):
    files.write("d/a", b"x")
    assert files.names("d") == ["a"]
    files.fs.__class__(skip_instance_cache=True).pipe_file(files.locate("d/b"), b"x")
    assert files.names("d") == ["a", "b"]


def test_exactly_one_creator_wins_a_race(files):
    # SeaweedFS keeps each loser waiting for a second or two.
    racers, paths = (8, "abcdefgh") if files.local else (3, "a")
    start = threading.Barrier(racers)

    def create(path, racer):
        start.wait()
        return files.create(path, b"%d" % racer)

    with ThreadPoolExecutor(racers) as pool:
        for path in paths:
            won = list(pool.map(create, [path] * racers, range(racers)))
            assert won.count(True) == 1
            assert files.read(path) == b"%d" % won.index(True)
    assert files.names("") == list(paths)


def test_creation_never_replaces_a_file(files):
    assert files.create("marker", b"mine")
    assert files.create("marker", b"mine")
    assert not files.create("marker", b"")
    assert files.read("marker") == b"mine"


def test_a_missing_bucket_reads_as_empty(s3_server):
    files = Files("s3://no-such-bucket/store")
    assert not files.exists("a")
    assert files.names("") == files.names("d", "a") == []
    with pytest.raises(FileNotFoundError):
        files.read("a")


def test_wrong_credentials_are_not_waited_out(s3_url, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    start = time.monotonic()
    with pytest.raises(PermissionError):
        Files(s3_url, retry_seconds=60).read("a")
    assert time.monotonic() - start < 30


@pytest.mark.parametrize("method", ["read", "exists", "names", "size", "delete", "create"])
def test_an_unreachable_endpoint_fails_within_seconds(method, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{closed.getsockname()[1]}")
        files, start = Files("s3://vcl/store", retry_seconds=0.3), time.monotonic()
        with pytest.raises(StorageError, match=r"Cannot use s3://vcl/store: .*127\.0\.0\.1"):
            getattr(files, method)("a", *[b"x"] * (method == "create"))
    assert time.monotonic() - start < 10


def test_a_file_in_the_way_is_reported_at_once(tmp_path):
    (tmp_path / "store").touch()
    with pytest.raises(StorageError, match="Not a directory"):
        Files(tmp_path / "store", retry_seconds=600).write("a/b", b"x")


def test_requests_wait_out_a_restart(s3_server, s3_url):
    files = Files(s3_url, retry_seconds=120)
    files.write("d/old", b"old" * 1000)
    s3_server.kill()
    with ThreadPoolExecutor(4) as pool:
        answers = [
            pool.submit(files.read, "d/old"),
            pool.submit(files.exists, "d/old"),
            pool.submit(files.names, "d"),
            pool.submit(files.create, "new", b"new" * 1000),
        ]
        time.sleep(0.5)
        waited = not any(answer.done() for answer in answers)
        s3_server.start()
    assert waited
    assert [answer.result() for answer in answers] == [b"old" * 1000, True, ["old"], True]


@pytest.mark.skipif(not shutil.which("weed"), reason="SeaweedFS's `weed` is not on PATH")
def test_two_servers_stay_apart_and_leave_nothing(s3_url, tmp_path, monkeypatch):
    first = Files(s3_url)
    first.write("first", b"1" * 5000)
    with S3Server(tmp_path) as server, monkeypatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", server.endpoint)
        second = Files(s3_url)
        assert (first.names(""), second.names("")) == (["first"], [])
        assert server.sockets()
    assert not server.sockets()
    assert first.read("first") == b"1" * 5000


@pytest.mark.parametrize("method", ["write", "create"])
def test_an_upload_that_is_cut_off_leaves_no_file(s3_url, method):
    def send_only_the_headers(request, **context):
        url, lines = urlsplit(request.url), request.headers.items()
        head = [f"PUT {url.path} HTTP/1.1", f"Host: {url.netloc}"]
        head += [f"{name}: {it.decode() if isinstance(it, bytes) else it}" for name, it in lines]
        with socket.create_connection((url.hostname, url.port)) as connection:
            connection.sendall("\r\n".join([*head, "", ""]).encode())
            connection.shutdown(socket.SHUT_WR)
            connection.makefile("rb").read()
        raise RuntimeError("killed")

    files = Files(s3_url, retry_seconds=0)
    events = files.fs.s3.meta.events
    events.register("before-send.s3.PutObject", send_only_the_headers)
    try:
        with pytest.raises(StorageError, match="killed"):
            getattr(files, method)("marker", b"whole")
    finally:
        events.unregister("before-send.s3.PutObject", send_only_the_headers)
    assert not files.exists("marker")


def test_an_unknown_scheme_is_bad_input():
    with pytest.raises(InputError, match="Cannot open s4://bucket"):
        Files("s4://bucket")


@pytest.mark.parametrize(
    ("url", "base", "expected"),
    [
        ("s3://b/x/", None, "s3://b/x"),
        ("file:///a/b", None, "/a/b"),
        ("../c", "/a/b", "/a/c"),
        ("c", "s3://b/x", "s3://b/x/c"),
        ("/c", "s3://b/x", "/c"),
    ],
)
def test_absolute_url(url, base, expected):
    assert absolute_url(url, base) == expected


@pytest.mark.parametrize("url", ["s3://", "s3:///vcl", "s3:/bucket/vcl", "gs://"])
def test_a_url_without_a_bucket_is_not_taken_for_a_folder(url):
    with pytest.raises(InputError, match=r"names no bucket .* Use (s3|gs)://BUCKET/FOLDER"):
        Files(url)


@pytest.fixture
def umask():
    before = os.umask(0o022)
    yield os.umask
    os.umask(before)


def access_under(root):
    found = (path.stat() for path in root.rglob("*"))
    return {(stat.filemode(status.st_mode), status.st_gid) for status in found}


@pytest.mark.parametrize(
    ("mode", "folders", "files"),
    [
        (0o2770, "drwxrws---", "-rw-rw----"),
        (0o1775, "drwxrwxr-x", "-rw-rw-r--"),
        (0o700, "drwx------", "-rw-------"),
    ],
)
@pytest.mark.parametrize("mask", [0o077, 0o002])
def test_all_that_is_written_has_the_roots_mode_and_group(
    tmp_path, umask, mask, mode, folders, files
):
    lab = 4321 if os.getuid() == 0 else os.getgroups()[-1]
    os.chown(tmp_path, -1, lab)
    tmp_path.chmod(mode)
    umask(mask)
    Files(tmp_path).write("steps/a/weights", b"")
    Files(tmp_path).create("done/a", b"")
    assert access_under(tmp_path) == {(folders, lab), (files, lab)}


@pytest.mark.parametrize(("around", "mode"), [(0o2775, 0o2770), (0o1777, 0o700), (0o755, 0o700)])
def test_a_new_root_is_open_to_the_group_only_inside_the_groups_folder(
    tmp_path, umask, around, mode
):
    tmp_path.chmod(around)
    umask(0o077)
    Files(tmp_path / "new/store").write("a", b"")
    assert stat.S_IMODE((tmp_path / "new/store").stat().st_mode) == mode


def test_a_file_and_then_its_name_are_on_the_disk_before_a_write_returns(tmp_path, monkeypatch):
    target, synced, fsync = tmp_path / "steps/a/weights", [], os.fsync

    def noted(descriptor):
        synced.append((os.fstat(descriptor).st_ino, target.exists()))
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", noted)
    Files(tmp_path).write("steps/a/weights", b"weights")
    before = [(path.stat().st_ino, False) for path in (tmp_path, tmp_path / "steps", target)]
    assert synced[-4:] == [*before, (target.parent.stat().st_ino, True)]
