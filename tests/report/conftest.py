import pytest
import typer
from typer.testing import CliRunner

from vcl.cli import figures, steps, tables


@pytest.fixture
def vcl(store):
    """Runs a reporting command on the test's store. Bad input comes out as its exception."""
    app = typer.Typer()
    for command in (tables.results, tables.table, tables.compare, figures.plot, figures.report):
        app.command()(command)
    for command in (steps.status, steps.logs, steps.explain):
        app.command()(command)

    def run(*arguments):
        words = [*map(str, arguments), "--store", store.url]
        result = CliRunner().invoke(app, words, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result

    return run
