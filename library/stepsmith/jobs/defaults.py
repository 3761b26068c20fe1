"""Hand a spec, as the user wrote it, to its kind's recipe for defaults."""

from collections.abc import Mapping
from typing import Any

from pydantic import TypeAdapter

from stepsmith.errors import Problem, SpecError
from stepsmith.kinds import KINDS
from stepsmith.resources.base import Resources
from stepsmith.resources.naming import earlier_weights
from stepsmith.spec.base import Name
from stepsmith.spec.draft import Draft, if_valid

_NAME: TypeAdapter[str] = TypeAdapter(Name)


def with_job_defaults(given: Mapping[str, Any], resources: Resources) -> dict[str, Any]:
    """A spec of no known kind gets none, and validation then refuses it."""
    draft = Draft(given)
    if isinstance(kind := draft.peek("task", "kind"), str) and kind in KINDS:
        model = draft.peek("model", "kind")
        takers = [name for name, each in KINDS.items() if model in each.own_models]
        if takers and kind not in takers:
            cause = f"a {kind} task cannot use a {model} model"
            raise SpecError(Problem("model.kind", f"{cause}; that needs {' or '.join(takers)}"))
        earlier = earlier_weights(if_valid(_NAME, given.get("init_from")), resources)
        header = earlier.header if earlier and earlier.header.kind == kind else None
        successor = header.method.succeeded_by if header else None
        # A spec that was written for a retired rule's φ calls that rule by the successor's name.
        if header and successor and draft.peek("method", "kind") == successor:
            draft.spec["method"] = draft.spec["method"] | {"kind": header.method.kind}
        KINDS[kind].fill_in(draft, resources, header)
    return draft.spec
