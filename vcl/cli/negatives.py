"""`vcl negatives`: writing P2A's negative prompts with a language model."""

from typing import Annotated

import typer

from vcl.cli.options import StoreOption

app = typer.Typer(help="Negative prompts for P2A.", no_args_is_help=True)


@app.command()
def generate(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A data set or benchmark.")],
    url: Annotated[
        str, typer.Option(help="An OpenAI-compatible API. Its key is read from $VCL_API_KEY.")
    ],
    model: Annotated[str, typer.Option(help="The model, as that API names it.")],
    out: Annotated[str, typer.Option(metavar="FILE", help="The JSON file to write or complete.")],
    only: Annotated[
        list[str] | None,
        typer.Option("--class", help="Only this class, not every training class. Repeatable."),
    ] = None,
    count: Annotated[int, typer.Option(min=1, max=100, help="Negatives at each level.")] = 3,
    rounds: Annotated[int, typer.Option(min=1, help="Answers before a fresh start.")] = 5,
    judge: Annotated[
        bool, typer.Option(help="Ask the model whether each negative fits its level.")
    ] = True,
    timeout: Annotated[
        int, typer.Option(min=1, max=86_400, help="Seconds to wait for a reply.")
    ] = 300,
    store: StoreOption = None,
) -> None:
    """Write negatives for a data set's training classes. Repeat the command to resume."""
    from vcl.api.negatives import generate_negatives

    complete = generate_negatives(
        name,
        url=url,
        model=model,
        out=out,
        only=only,
        count=count,
        rounds=rounds,
        judge=judge,
        timeout=timeout,
        store=store,
    )
    raise typer.Exit(0 if complete else 1)
