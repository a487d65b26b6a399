"""How unfair a recommender is, which users and items drive that, and the cheapest fix.

This is the package's one hand-written file. Names load on first use, so that importing it costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fairexplain.auditing.audit import audit as audit
    from fairexplain.commands.attribute import attribute as attribute
    from fairexplain.commands.compare import compare as compare
    from fairexplain.commands.explain import explain as explain
    from fairexplain.commands.measure import measure as measure
    from fairexplain.commands.recommend import recommend as recommend
    from fairexplain.commands.repair import repair as repair
    from fairexplain.commands.reproduce import reproduce as reproduce
    from fairexplain.commands.rerank import rerank as rerank
    from fairexplain.data.errors import InputError as InputError
    from fairexplain.io.named import load as load
    from fairexplain.io.synthetic import synthetic as synthetic
    from fairexplain.serving.policy import Policy as Policy

__version__ = "0.1.0"
_HOMES = {
    "attribute": "commands.attribute",
    "audit": "auditing.audit",
    "compare": "commands.compare",
    "explain": "commands.explain",
    "measure": "commands.measure",
    "recommend": "commands.recommend",
    "repair": "commands.repair",
    "reproduce": "commands.reproduce",
    "rerank": "commands.rerank",
    "InputError": "data.errors",
    "load": "io.named",
    "synthetic": "io.synthetic",
    "Policy": "serving.policy",
}
__all__ = [
    "InputError",
    "Policy",
    "attribute",
    "audit",
    "compare",
    "explain",
    "load",
    "measure",
    "recommend",
    "repair",
    "reproduce",
    "rerank",
    "synthetic",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fairexplain' has no attribute {name!r}")
    return getattr(import_module(f"fairexplain.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
