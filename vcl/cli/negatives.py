"""`vcl negatives`: writing P2A's negative prompts with a language model."""

from typing import TYPE_CHECKING, Annotated

import typer

from vcl.cli.options import StoreOption, notify

if TYPE_CHECKING:
    from vcl.data.catalog import Dataset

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
    from vcl.data.catalog import open_dataset
    from vcl.methods.p2a.negatives.chat import ChatClient
    from vcl.methods.p2a.negatives.generate import Generator, OutputFile, fill
    from vcl.methods.p2a.negatives.words import ClassNames
    from vcl.store.store import Store

    dataset = open_dataset(Store(store), name)
    texts = _chosen_texts(dataset, only or [])
    generator = Generator(
        client=ChatClient(url, model, timeout, notify),
        forbidden=ClassNames(dataset.texts.values()),
        count=count,
        rounds=rounds,
        judge=judge,
        notify=notify,
    )
    output = OutputFile(out)
    given_up = fill(output, texts, generator)

    for text, rejection in given_up.items():
        notify(f'Gave up on "{text}". Its last answer was rejected because:')
        for reason in rejection.reasons:
            notify(f"  {reason}")
    print(f"{output.url} has negatives for {len(texts) - len(given_up)} of {len(texts)} classes.")
    if given_up:
        notify("Repeat the command to try the rest again, with this model or another.")
        raise typer.Exit(1)


def _chosen_texts(dataset: "Dataset", only: list[str]) -> list[str]:
    from vcl.data.class_names import spelling_key
    from vcl.errors import InputError, did_you_mean

    texts = {spelling_key(text): text for text in dataset.texts.values()}
    for name in only:
        if spelling_key(name) not in texts:
            hint = did_you_mean(name, texts.values())
            raise InputError(f'{dataset.name} has no class "{name}".{hint}')
    training = dataset.class_split.get("train") or dataset.classes
    chosen = only or [dataset.texts[name] for name in training]
    return list(dict.fromkeys(texts[spelling_key(name)] for name in chosen))
