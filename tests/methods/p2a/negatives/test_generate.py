"""`vcl negatives generate` against a scripted server."""

import json

import pytest
from typer.testing import CliRunner

from tests.methods.p2a.negatives.chat_server import ALL_FIT, GOOD, Raw, answer
from vcl.cli.negatives import app
from vcl.data.benchmarks import BENCHMARKS
from vcl.data.class_names import readable
from vcl.errors import InputError
from vcl.methods.p2a.negatives.lookup import find_negatives

BRUSH = ("--class", "brush_hair")
# `run` is a test class of HMDB51.
NAMES_A_CLASS = answer(easy=["running home", *GOOD["easy"][1:]])


@pytest.fixture
def out(tmp_path):
    return tmp_path / "negatives" / "hmdb51.json"


@pytest.fixture
def generate(server, store, out):
    def generate(*options, script):
        server.script, server.requests = list(script), []
        common = ["--url", server.url, "--model", "big", "--out", str(out), "--store", store.url]
        result = CliRunner().invoke(app, ["hmdb51", *common, *options], catch_exceptions=False)
        assert server.script == []
        return result

    return generate


def test_every_training_class_is_written_and_p2a_can_read_it(generate, out, monkeypatch):
    monkeypatch.setenv("VCL_API_KEY", "sk-made-up")
    reply = f"<think>Let me see.</think>\n```json\n{answer()}\n```"
    result = generate(script=[Raw(429), *[reply, ALL_FIT] * 31])
    assert (result.exit_code, result.stdout) == (0, f"{out} has negatives for 31 of 31 classes.\n")
    texts = [readable(name) for name in BENCHMARKS["hmdb51"].class_split["train"]]
    assert find_negatives(str(out), texts, 3) == dict.fromkeys(texts, GOOD)
    notes = {"written_by": "big", "level_fit": "judged by big"}
    assert json.loads(out.read_text())["catch"] == GOOD | notes
    assert "sk-made-up" not in out.read_text() + result.output


def test_a_rejected_answer_goes_back_with_the_reasons(generate, server, out):
    misfit = '{"misfits": [{"negative": "plaiting a ponytail", "reason": "too unlike"}]}'
    fixed = ["combing a wig", "patting a bun", "scratching the scalp"]
    script = [f"<think>hm</think>{NAMES_A_CLASS}", answer(), misfit, answer(hard=fixed), ALL_FIT]
    assert generate(*BRUSH, script=script).exit_code == 0
    first, second, judging, third, _ = server.conversations
    assert '"brush hair"' in first[0]
    assert "; run;" in first[0]
    assert second[:2] == [first[0], NAMES_A_CLASS]
    assert '"running home" names the class "run"' in second[2]
    assert "plaiting a ponytail" in judging[0]
    assert third[:2] == [first[0], answer()]
    assert '"plaiting a ponytail" does not fit the level hard (too unlike)' in third[2]
    assert json.loads(out.read_text())["brush hair"]["hard"] == fixed


def test_it_restarts_then_gives_up_and_goes_on(generate, server, out):
    script = [*[NAMES_A_CLASS] * 6, answer(), ALL_FIT]
    result = generate(*BRUSH, "--class", "catch", "--rounds", "2", script=script)
    conversations = server.conversations[:6]
    assert [len(messages) for messages in conversations] == [1, 3, 1, 3, 1, 3]
    assert len({messages[0] for messages in conversations}) == 3
    assert result.exit_code == 1
    assert "1 of 2 classes" in result.stdout
    last_words = result.stderr.partition('Gave up on "brush hair"')[2]
    assert '"running home" names the class "run"' in last_words
    assert list(json.loads(out.read_text())) == ["catch"]


@pytest.mark.parametrize(
    ("options", "script"), [(["--no-judge"], [answer()]), ([], [answer(), "Looks fine to me."])]
)
def test_without_a_verdict_the_fit_is_unchecked(generate, out, options, script):
    assert generate(*BRUSH, *options, script=script).exit_code == 0
    assert json.loads(out.read_text())["brush hair"]["level_fit"] == "unchecked"


def test_repeating_the_command_resumes_and_keeps_edits(generate, server, out):
    options = (*BRUSH, "--class", "catch", "--no-judge")
    with pytest.raises(InputError, match="HTTP 402"):
        generate(*options, script=[answer(), Raw(402)])
    out.write_text(out.read_text().replace("canoe", "kayak").replace("brush hair", "BrushHair"))

    assert generate(*options, script=[answer()]).exit_code == 0
    assert '"catch"' in server.conversations[0][0]
    assert "paddling a kayak" in json.loads(out.read_text())["BrushHair"]["easy"]
    assert "2 of 2 classes" in generate(*options, script=[]).stdout


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("name: my sweep\n", [], "not valid JSON"),
        (
            f'{{"catch": {answer()}}}',
            ["--count", "4"],
            'fewer than 4 negatives a level for "catch"',
        ),
        ("{}", ["--class", "brush hare"], r"no class \"brush hare\"\. Did you mean brush hair\?"),
    ],
)
def test_bad_input_costs_no_request_and_loses_nothing(
    generate, server, out, content, options, message
):
    out.parent.mkdir()
    out.write_text(content)
    with pytest.raises(InputError, match=message):
        generate(*options, script=[])
    assert (server.requests, out.read_text()) == ([], content)


def test_an_output_that_is_a_folder(generate, server, out):
    out.mkdir(parents=True)
    with pytest.raises(InputError, match=r"Cannot read --out .*directory"):
        generate(script=[])
    assert server.requests == []
