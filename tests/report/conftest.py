import pytest
from typer.testing import CliRunner

from vcl.cli.main import app


@pytest.fixture
def vcl(store):
    """Runs a command on the test's store. Bad input comes out as its exception."""

    def run(*arguments):
        words = [*map(str, arguments), "--store", store.url]
        result = CliRunner().invoke(app, words, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result

    return run
