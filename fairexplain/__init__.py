"""How unfair a recommender is, which users and items drive that, and the cheapest fix.

This is the package's one hand-written file. Names load on first use, so that importing it costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fairexplain.auditing.audit import audit as audit
    from fairexplain.auditing.saved import Audit as Audit
    from fairexplain.commands.attribute import attribute as attribute
    from fairexplain.commands.attribution import Attribution as Attribution
    from fairexplain.commands.compare import compare as compare
    from fairexplain.commands.comparison import Comparison as Comparison
    from fairexplain.commands.explain import explain as explain
    from fairexplain.commands.explanation import Explanation as Explanation
    from fairexplain.commands.measure import measure as measure
    from fairexplain.commands.measurement import Measurement as Measurement
    from fairexplain.commands.recommend import recommend as recommend
    from fairexplain.commands.repair import Repair as Repair
    from fairexplain.commands.repair import repair as repair
    from fairexplain.commands.reproduce import reproduce as reproduce
    from fairexplain.commands.rerank import rerank as rerank
    from fairexplain.commands.reranking import Reranking as Reranking
    from fairexplain.commands.verification import Verification as Verification
    from fairexplain.data.dataset import Dataset as Dataset
    from fairexplain.data.errors import InputError as InputError
    from fairexplain.io.named import load as load
    from fairexplain.io.synthetic import synthetic as synthetic
    from fairexplain.measures.intervals import Estimate as Estimate
    from fairexplain.rerankers.protocol import Certificate as Certificate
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
    "load": "io.named",
    "synthetic": "io.synthetic",
    "Attribution": "commands.attribution",
    "Audit": "auditing.saved",
    "Certificate": "rerankers.protocol",
    "Comparison": "commands.comparison",
    "Dataset": "data.dataset",
    "Estimate": "measures.intervals",
    "Explanation": "commands.explanation",
    "InputError": "data.errors",
    "Measurement": "commands.measurement",
    "Policy": "serving.policy",
    "Repair": "commands.repair",
    "Reranking": "commands.reranking",
    "Verification": "commands.verification",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fairexplain' has no attribute {name!r}")
    return getattr(import_module(f"fairexplain.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
