"""What a leader and its helpers tell each other, as JSON."""

import base64
import logging
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from stepsmith.training.estimator import Estimate

log = logging.getLogger(__name__)

PRESENCE_SECONDS = 1.0


class Order(BaseModel):
    number: int
    name: str
    item: Any
    phi_number: int
    phi: Any = None
    """It is left out if the helper's last order had the same."""


class Presence(BaseModel):
    """A helper sends this as soon as it is ready, and then every `PRESENCE_SECONDS`."""

    kind: Literal["presence"] = "presence"
    helper: str
    lanes: int = Field(ge=1)
    machine: str
    """All that the bits of its results, and its speed, depend on."""
    orders: list[int]
    """Those that it has not yet answered."""


class Answer(BaseModel):
    kind: Literal["answer"] = "answer"
    helper: str
    order: int
    result: Any = None
    seconds: float = 0
    refusal: Literal["lacks_phi", "too_large", "failed"] | None = None


_TO_THE_LEADER = TypeAdapter[Presence | Answer](
    Annotated[Presence | Answer, Field(discriminator="kind")]
)
_SEQUENCES: dict[str, Any] = {"list": list, "tuple": tuple, "Estimate": Estimate._make}


def from_a_helper(body: bytes) -> Presence | Answer | None:
    try:
        return _TO_THE_LEADER.validate_json(body)
    except ValidationError:
        log.warning("Ignoring a message that is not from a helper")
        return None


def packed(value: Any) -> Any:
    """`unpacked` gives back every bit and type, but a tensor comes back as a NumPy array."""
    if hasattr(value, "shape"):
        array = np.asarray(value)
        return {"array": [array.dtype.str, array.shape, base64.b64encode(array.tobytes()).decode()]}
    if isinstance(value, float):
        return {"float": value.hex()}  # JSON has no NaN.
    if isinstance(value, dict):
        return {"dict": {name: packed(each) for name, each in value.items()}}
    if type(value).__name__ in _SEQUENCES:
        return {type(value).__name__: [packed(each) for each in value]}
    if value is None or isinstance(value, int | str):
        return value
    raise TypeError(f"a work item cannot hold a {type(value).__name__}")


def unpacked(value: Any) -> Any:
    match value:
        case {"array": [dtype, shape, content]}:
            return np.frombuffer(bytearray(base64.b64decode(content)), dtype).reshape(shape)
        case {"float": text}:
            return float.fromhex(text)
        case {"dict": entries}:
            return {name: unpacked(each) for name, each in entries.items()}
        case dict():
            ((kind, entries),) = value.items()
            return _SEQUENCES[kind](map(unpacked, entries))
    return value
