from vcl.methods.spec import MethodSpec

SPEC = MethodSpec(
    name="prototype",
    protocol="few_shot",
    model="vcl.methods.prototype.model:Prototype",
    features=["clip"],
    trained=False,
)
