"""`nearest_mean` has no settings of its own."""

from vcl.methods.spec import MethodSpec

SPEC = MethodSpec(
    name="nearest_mean",
    protocol="class_incremental",
    model="vcl.methods.nearest_mean.model:NearestMean",
    features=["clip"],
    trained=False,
    defaults={"backbone.name": "clip-vit-b32"},
)
