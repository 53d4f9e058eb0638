"""A hash of what Python source does, whatever its comments and its layout."""

import ast
import hashlib
from functools import lru_cache


@lru_cache(maxsize=1024)
def code_digest(source: str) -> str:
    """The same under every version of Python, unlike a hash of `ast.dump` or `ast.unparse`."""
    return hashlib.sha256(ascii(_meaning(ast.parse(source))).encode()).hexdigest()[:12]


def _meaning(node: object) -> object:
    if isinstance(node, list):
        return [_meaning(item) for item in node if not _does_nothing(item)]
    if isinstance(node, ast.Constant):
        return [type(node.value).__name__, node.value]
    if not isinstance(node, ast.AST):
        return node
    fields = {name: _meaning(value) for name, value in ast.iter_fields(node)}
    # Later versions add fields, which are empty in code that earlier ones accept.
    filled = [field for field in sorted(fields.items()) if field[1] not in (None, [])]
    return [type(node).__name__, *filled]


def _does_nothing(node: object) -> bool:
    is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return is_docstring or isinstance(node, ast.Pass)
