"""Keeps every test on loopback and off the user's caches, and provides the real parts."""

import gc
import os
import shutil
import tempfile
import uuid
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import pytest
import typer.main
import typer.testing
from hypothesis import settings

from tests.command import in_this_process
from tests.ray_cluster import RayCluster
from tests.s3_server import S3Server
from vcl.environment import collector_paused
from vcl.store.store import Store

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

os.environ.pop("VCL_STORE", None)
os.environ.pop("AWS_PROFILE", None)
os.environ.update(
    AWS_ACCESS_KEY_ID="test",
    AWS_SECRET_ACCESS_KEY="testtest",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_EC2_METADATA_DISABLED="true",
    # Until a test starts a server, an S3 URL leads to a closed port on loopback.
    AWS_ENDPOINT_URL="http://127.0.0.1:1",
    RAY_USAGE_STATS_ENABLED="0",
    RAY_USAGE_STATS_REPORT_URL="disabled",
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
    RAY_AUTH_MODE="disabled",
    RAY_enable_metrics_collection="0",
    # At Ray's default, the tests that run beside a worker starve it.
    RAY_worker_niceness="0",
    GLOO_SOCKET_IFNAME="lo",
    # Tests run side by side, where a thread that spins takes another test's core.
    OMP_WAIT_POLICY="passive",
)


# Waiting for the disk protects against a power cut, which only the test of that needs.
os.fsync = lambda descriptor: None


def pytest_configure(config):
    if config.getoption("markexpr") != "gpu":
        # The other tests compare bits, which only a CPU repeats.
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    if config.getoption("numprocesses", None):
        # NumPy's threads spin whatever OpenMP's policy, which makes small solves ten times slower.
        os.environ["OPENBLAS_NUM_THREADS"] = "1"
    if "VCL_CACHE" not in os.environ:
        os.environ["VCL_CACHE"] = folder = tempfile.mkdtemp(prefix="vcl-test-cache-")
        config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    with collector_paused():
        return (yield)


def pytest_collection_modifyitems(items):
    """The longest tests go first, so that no worker is left alone with one at the end."""
    items.sort(key=lambda item: item.path.parent.name not in ("cluster", "driver", "tune"))


def pytest_sessionfinish():
    """pytest and Python would each end with collections, which take seconds with torch loaded."""
    gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """With VCL_NO_SKIPS set, as in CI, only a missing GPU excuses a test."""
    report = yield
    if report.skipped and os.environ.get("VCL_NO_SKIPS") and not item.get_closest_marker("gpu"):
        report.outcome = "failed"
        report.longrepr = f"Skipped, though VCL_NO_SKIPS is set: {report.longrepr[-1]}"
    return report


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("needs a GPU, and `make test-gpu`")


@pytest.fixture(scope="session", autouse=True)
def _made_once(pytestconfig):
    """Making the command line's parser, or a video of `shapes`, takes longer than using it."""
    if pytestconfig.getoption("markexpr") not in ("gpu", "benchmark"):
        from vcl.data.shapes import generate

        generate.video_bytes = cache(generate.video_bytes)
        typer.main.get_command = typer.testing._get_command = cache(typer.main.get_command)


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path / "store")
    store.initialise()
    return store


@pytest.fixture(scope="session")
def new_store(tmp_path_factory):
    """Makes stores that hold the data set of `tests.cells`, and nothing else."""
    from tests.cells import add_four_shapes

    first = tmp_path_factory.mktemp("store")
    add_four_shapes(first, tmp_path_factory.mktemp("four-shapes"))
    return lambda: Store(
        shutil.copytree(first, tmp_path_factory.mktemp("store"), dirs_exist_ok=True)
    )


@pytest.fixture
def without_ray(monkeypatch):
    monkeypatch.setattr("vcl.driver.run._run_on_workers", in_this_process)


@pytest.fixture(scope="session")
def samples():
    """The folder of real videos and annotation files."""
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("VCL_TEST_DATA", default))
    if not (folder / "ucf101-sample").is_dir():
        pytest.skip("the real samples are absent; set VCL_TEST_DATA")
    return folder.resolve()


@pytest.fixture(scope="session")
def s3_process(tmp_path_factory):
    with S3Server(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture(scope="session", autouse=True)
def early_s3_process(request):
    """It takes no writes in its first 15 seconds, which a parallel run spends on other tests."""
    if "PYTEST_XDIST_WORKER" in os.environ and shutil.which("weed") and find_spec("s3fs"):
        request.getfixturevalue("s3_process")


@pytest.fixture(scope="session")
def s3_server(request):
    if not shutil.which("weed"):
        pytest.skip("no S3 server: SeaweedFS's `weed` is not on PATH")
    server = request.getfixturevalue("s3_process")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", server.endpoint)
        yield server


@pytest.fixture
def s3_url(s3_server):
    """An empty folder in a real S3 server, which this process and its children are set to use."""
    return f"s3://{s3_server.bucket}/{uuid.uuid4().hex[:8]}"


@pytest.fixture(scope="session")
def ray_address():
    """A real Ray cluster of one node with 2 CPUs, on loopback."""
    with RayCluster() as cluster:
        cluster.add_node(cpus=2)
        yield cluster.address
