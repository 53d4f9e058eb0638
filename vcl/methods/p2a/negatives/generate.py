"""P2A's generator-verifier loop: Algorithm 1 of its supplement, with a cap on restarts."""

from collections.abc import Sequence
from dataclasses import dataclass

from vcl.data.catalog import Dataset
from vcl.data.class_names import spelling_key
from vcl.errors import InputError, did_you_mean, notify
from vcl.methods.p2a.negatives import prompts
from vcl.methods.p2a.negatives.chat import ChatClient, Message
from vcl.methods.p2a.negatives.files import ClassNegatives, Negatives, format_entries, parse_entries
from vcl.methods.p2a.negatives.verifier import broken_rules
from vcl.methods.p2a.negatives.words import ClassNames
from vcl.store.files import Files

RESTARTS = 2

Rejection = list[str]
"""The reasons why an answer was rejected."""


@dataclass(frozen=True, kw_only=True)
class Generator:
    client: ChatClient
    forbidden: ClassNames
    count: int
    """Negatives at each level: the paper's M."""
    rounds: int
    """Answers before a fresh start: the paper's R_max."""
    judge: bool
    """Whether the model is also asked if each negative fits its level."""

    def generate(self, text: str) -> ClassNegatives | Rejection:
        """The first answer for a class that the verifier accepts, else its last rejection."""
        for restart in range(RESTARTS + 1):
            prompt = prompts.generation_prompt(text, self.forbidden.names, self.count, restart)
            revision: list[Message] = []
            for round_ in range(1, self.rounds + 1):
                reply = self.client.ask([_user(prompt), *revision])
                verdict = self._verify(text, reply)
                if isinstance(verdict, ClassNegatives):
                    return verdict
                notify(f"  start {restart + 1}, round {round_}: {verdict[0]}")
                # Only the latest answer goes back, so the request stays within a small context.
                revision = [
                    {"role": "assistant", "content": prompts.without_reasoning(reply) or "{}"},
                    _user(prompts.revision_prompt(verdict)),
                ]
        return verdict

    def _verify(self, text: str, reply: str) -> ClassNegatives | Rejection:
        try:
            negatives = prompts.read_negatives(reply)
        except ValueError as error:
            return [str(error)]
        if reasons := broken_rules(negatives, self.forbidden, self.count):
            return reasons
        misfits = self._misfits(text, negatives) if self.judge else None
        if misfits:
            return misfits
        level_fit = "unchecked" if misfits is None else f"judged by {self.client.model}"
        return ClassNegatives(negatives, written_by=self.client.model, level_fit=level_fit)

    def _misfits(self, text: str, negatives: Negatives) -> list[str] | None:
        reply = self.client.ask([_user(prompts.judging_prompt(text, negatives))])
        misfits = prompts.read_misfits(reply, negatives)
        if misfits is None:
            notify("  the model gave no usable verdict, so fit to the levels is unchecked")
        return misfits


class OutputFile:
    """The file that a generator fills. It is also the cache from which the next run resumes."""

    def __init__(self, url: str) -> None:
        self._file = Files(url)
        self.url = self._file.url

    def entries(self) -> dict[str, ClassNegatives]:
        try:
            content = self._file.read("")
        except FileNotFoundError:
            return {}
        except OSError as error:
            raise InputError(f"Cannot read --out {self.url}: {error.__cause__ or error}") from error
        return parse_entries(content, self.url) if content.strip() else {}

    def add(self, entries: dict[str, ClassNegatives]) -> None:
        # Reading again keeps whatever was edited in the file while the model was answering.
        content = format_entries(self.entries() | entries)
        try:
            self._file.write("", content)
        except OSError as error:
            raise InputError(
                f"Cannot write --out {self.url}: {error.__cause__ or error}"
            ) from error

    def lacking(self, texts: Sequence[str], count: int) -> list[str]:
        """The classes that are still to do. Those in the file are never written again."""
        done = {spelling_key(name): entry for name, entry in self.entries().items()}
        for text in texts:
            entry = done.get(spelling_key(text))
            if entry and min(map(len, entry.negatives.values())) < count:
                raise InputError(
                    f'{self.url} has fewer than {count} negatives a level for "{text}". '
                    "Lower --count, delete that class from the file, or choose another --out."
                )
        return [text for text in texts if spelling_key(text) not in done]


def chosen_texts(dataset: Dataset, only: Sequence[str]) -> list[str]:
    """The classes that `only` names, or else the training classes, as prompts spell them."""
    texts = {spelling_key(text): text for text in dataset.texts.values()}
    for name in only:
        if spelling_key(name) not in texts:
            hint = did_you_mean(name, texts.values())
            raise InputError(f'{dataset.name} has no class "{name}".{hint}')
    training = dataset.class_split.get("train") or dataset.classes
    chosen = only or [dataset.texts[name] for name in training]
    return list(dict.fromkeys(texts[spelling_key(name)] for name in chosen))


def fill(output: OutputFile, texts: Sequence[str], generator: Generator) -> dict[str, Rejection]:
    """Add the classes that the file lacks, each as it passes. Returns those given up on."""
    lacking = output.lacking(texts, generator.count)
    if lacking:
        output.add({})  # A file that cannot be written should fail before a request is paid for.
    given_up = {}
    for number, text in enumerate(lacking, start=len(texts) - len(lacking) + 1):
        notify(f"[{number}/{len(texts)}] {text}")
        verdict = generator.generate(text)
        if isinstance(verdict, ClassNegatives):
            output.add({text: verdict})
        else:
            given_up[text] = verdict
    return given_up


def _user(content: str) -> Message:
    return {"role": "user", "content": content}
