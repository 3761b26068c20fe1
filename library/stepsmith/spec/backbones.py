"""The pretrained networks that a spec may name. A spec itself can name no address or path."""

from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

PATCH = 14
"""The side of the squares that DINOv2 cuts a picture into, in pixels."""


class Backbone(NamedTuple):
    repository: str
    """On the Hugging Face Hub."""
    revision: str
    sha256: str
    """Of the repository's `model.safetensors`."""
    width: int
    depth: int
    heads: int

    @property
    def read_blocks(self) -> tuple[int, ...]:
        """The blocks whose outputs become features, counted from 1."""
        return self.depth // 3, 2 * self.depth // 3, self.depth

    @property
    def feature_shape(self) -> tuple[int, int]:
        """Each read block gives its class token, and then the mean of its patch tokens."""
        return 2 * len(self.read_blocks), self.width


BACKBONES: dict[str, Backbone] = {
    "dinov2-small": Backbone("facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056", "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1", width=384, depth=12, heads=6),  # noqa: E501
    "dinov2-base": Backbone("facebook/dinov2-base", "f9e44c814b77203eaa57a6bdbbd535f21ede1415", "d73036b56966966d07975d696bde331762f37297e2f095de8cea0040c3aa0841", width=768, depth=12, heads=12),  # noqa: E501
}  # fmt: skip

if TYPE_CHECKING:
    BackboneName: TypeAlias = str
else:
    BackboneName = Literal[tuple(BACKBONES)]
