"""Finds the negative prompts that `method.negatives` asks for."""

import functools
from collections.abc import Sequence
from importlib import resources

from vcl.data.class_names import spelling_key
from vcl.errors import InputError, StorageError, did_you_mean
from vcl.methods.p2a.negatives.files import LEVELS, ClassNegatives, Negatives, parse_entries
from vcl.methods.p2a.negatives.rule_based import rule_based_negatives
from vcl.store.files import is_local, read_url

SHIPPED = "shipped"
RULE_BASED = "rule-based"
_SETTING = "method.negatives"
_GENERATE = "`vcl negatives generate`"


def find_negatives(source: str, texts: Sequence[str], count: int) -> dict[str, Negatives]:
    """The first `count` negatives at each level, for each readable class name in `texts`.

    `source` is "shipped", "rule-based", or the path or URL of a negatives file.
    """
    return (_find_once if source in (SHIPPED, RULE_BASED) else _find)(source, tuple(texts), count)


def _find(source: str, texts: Sequence[str], count: int) -> dict[str, Negatives]:
    if source == RULE_BASED:
        label, available = "The rule-based generator", rule_based_negatives(texts)
    elif source == SHIPPED:
        label = "The shipped set"
        advice = f"Set {_SETTING} to {RULE_BASED}, or to a JSON file such as {_GENERATE} writes."
        available = _select(shipped_entries(), texts, label, advice)
    else:
        label = source
        advice = f"Add them to the file, by hand or with {_GENERATE}."
        available = _select(_read_file(source), texts, label, advice)

    for text, negatives in available.items():
        for level in LEVELS:
            if (found := len(negatives[level])) < count:
                raise InputError(
                    f'{label} has {found} {level} negatives for "{text}", but {count} are needed. '
                    f"Ask for fewer, or give a file with more, such as {_GENERATE} writes.",
                    key=_SETTING,
                )
    return {text: {level: available[text][level][:count] for level in LEVELS} for text in texts}


# Every cell of a grid asks, and only a file could give another answer.
_find_once = functools.lru_cache(_find)


@functools.cache
def shipped_entries() -> dict[str, ClassNegatives]:
    """The model-written negatives that come with vcl. Each class is in one file only."""
    folder = resources.files("vcl.methods.p2a.negatives") / "shipped"
    return {
        text: entry
        for file in folder.iterdir()
        if file.name.endswith(".json")
        for text, entry in parse_entries(file.read_bytes(), file.name).items()
    }


def _read_file(url: str) -> dict[str, ClassNegatives]:
    try:
        return parse_entries(read_url(url), url)
    except OSError as error:
        if isinstance(error, StorageError) and not is_local(url):
            raise  # An outage, which a step waits out.
        cause = "does not exist" if isinstance(error, FileNotFoundError) else "cannot be read"
        hint = did_you_mean(url.rpartition("/")[2], (SHIPPED, RULE_BASED))
        raise InputError(
            f"{url} {cause}. {_SETTING} is {SHIPPED}, {RULE_BASED} or a JSON file.{hint}",
            key=_SETTING,
        ) from error
    except InputError as error:
        raise InputError(str(error), key=_SETTING) from error


def _select(
    entries: dict[str, ClassNegatives], texts: Sequence[str], label: str, advice: str
) -> dict[str, Negatives]:
    by_key = {spelling_key(name): entry.negatives for name, entry in entries.items()}
    if missing := [text for text in texts if spelling_key(text) not in by_key]:
        examples = ", ".join(f'"{text}"' for text in missing[:3])
        more = f" and {len(missing) - 3} more" if len(missing) > 3 else ""
        raise InputError(
            f"{label} has no negatives for {len(missing)} of the {len(texts)} classes: "
            f"{examples}{more}. {advice}",
            key=_SETTING,
        )
    return {text: by_key[spelling_key(text)] for text in texts}
