from vcl.backbones.catalog import describe_backbone
from vcl.config.settings import Settings
from vcl.errors import InputError
from vcl.methods.matching.options import TemplateSettings
from vcl.methods.spec import MethodSpec


def _check(settings: Settings[TemplateSettings]) -> None:
    if not describe_backbone(settings.backbone).aligned:
        raise InputError(
            f"zero_shot compares clips with text, but the towers of {settings.backbone.name} do "
            "not share a space. Use a CLIP backbone, or the method prototype.",
            key="backbone.name",
        )


SPEC = MethodSpec(
    name="zero_shot",
    protocol="few_shot",
    model="vcl.methods.zero_shot.model:ZeroShot",
    settings=TemplateSettings,
    trained=False,
    check=_check,
)
