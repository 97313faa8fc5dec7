"""The syntax tree."""

from dataclasses import dataclass, field

from riskdsl._diagnostics import Span


@dataclass(frozen=True)
class Node:
    """A part of a model's text.

    `kind` is the name of its rule in `grammar/risk.lark`, or `model` for the root. A leaf has a
    `value`; any other node has `children`, with `None` for an optional part that is absent. Two
    trees are equal when they differ only in layout and comments.
    """

    kind: str
    children: tuple["Node | None", ...] = ()
    value: str = ""
    span: Span = field(default=Span(1, 1, 1, 1), compare=False, repr=False)
    text: str = field(default="", compare=False, repr=False)

    def __getitem__(self, index: int) -> "Node":
        """The child at `index`, which must be present."""
        child = self.children[index]
        if child is None:
            raise IndexError(f"this `{self.kind}` has no part {index}")
        return child

    @property
    def parts(self) -> list["Node"]:
        """The children that are present."""
        return [child for child in self.children if child is not None]
