"""What all transforms share."""

from typing import TYPE_CHECKING, ClassVar

from bqfeed.options import Model

if TYPE_CHECKING:
    from bqfeed.recipes.frame import Frame


class Transform(Model, frozen=True, kw_only=True, tag=str.lower, tag_field="transform"):
    """One entry of a recipe. `bqfeed.recipes.transforms` has them all.

    One that has a single option is written as that option's value alone.
    """

    # The option that may be written in place of the whole mapping.
    short: ClassVar[str] = ""

    @classmethod
    def kind(cls) -> str:
        return cls.__name__.lower()

    def apply(self, frame: "Frame") -> None:
        raise NotImplementedError
