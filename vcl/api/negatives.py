"""Writing P2A's negative prompts with a language model."""

from vcl.api.workspace import Location, Texts, text, texts
from vcl.data.catalog import open_dataset
from vcl.errors import notify
from vcl.methods.p2a.negatives.chat import ChatClient
from vcl.methods.p2a.negatives.generate import Generator, OutputFile, chosen_texts, fill
from vcl.methods.p2a.negatives.words import ClassNames
from vcl.store.store import Store


def generate_negatives(
    name: str,
    *,
    url: str,
    model: str,
    out: Location,
    only: Texts,
    count: int,
    rounds: int,
    judge: bool,
    timeout: int,
    store: Location | None,
) -> bool:
    """Says whether the file now has every class that was asked for."""
    dataset = open_dataset(Store(store), name)
    classes = chosen_texts(dataset, texts(only))
    generator = Generator(
        client=ChatClient(url, model, timeout),
        forbidden=ClassNames(dataset.texts.values()),
        count=count,
        rounds=rounds,
        judge=judge,
    )
    output = OutputFile(text(out))
    given_up = fill(output, classes, generator)

    for action, reasons in given_up.items():
        notify(f'Gave up on "{action}". Its last answer was rejected because:')
        for reason in reasons:
            notify(f"  {reason}")
    written = len(classes) - len(given_up)
    print(f"{output.url} has negatives for {written} of {len(classes)} classes.")
    if given_up:
        notify("Repeat the command to try the rest again, with this model or another.")
    return not given_up
