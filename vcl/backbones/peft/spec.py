"""What an adapter's config says, read as plain JSON."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel, ValidationError

from vcl.backbones.folders import CONFIG
from vcl.backbones.transformers.spec import check_installed, is_classifier
from vcl.errors import InputError


class PeftAdapter(BaseModel):
    peft_type: str
    base_model_name_or_path: str | None = None
    revision: str | None = None
    auto_mapping: dict[str, str] | None = None

    @classmethod
    def read(cls, file: Path) -> Self:
        check_installed(f"The PEFT adapter in {file.parent}", ["peft"])
        try:
            return cls.model_validate_json(file.read_bytes())
        except (OSError, ValidationError) as error:
            raise InputError(
                f"{file} is not the config of a PEFT adapter.", key="backbone.name"
            ) from error

    @property
    def of_classifier(self) -> bool:
        return is_classifier((self.auto_mapping or {}).get("base_model_class", ""))

    def base_of(self, folder: str | None) -> str:
        """The `backbone.name` of its base, for the adapter in this folder or else on the hub."""
        base = self.base_model_name_or_path or ""
        # A relative path starts where the training ran, which is above what it wrote.
        places = {(above / base).resolve() for above in Path(folder or "").parents if base}
        found = [place for place in places if (place / CONFIG).is_file()]
        if len(found) > 1:
            raise InputError(f"{base} could be {' or '.join(sorted(map(str, found)))}.")
        if found:
            return str(found[0])
        return f"{base}@{self.revision}" if self.revision else base
