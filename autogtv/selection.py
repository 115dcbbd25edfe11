"""What ``autogtv select`` chose, and on what evidence."""

from typing import Annotated

from pydantic import Field, PositiveFloat

from autogtv.documents import Document, Record


class PostProcessing(Record):
    least_component_mm3: dict[str, PositiveFloat] = {}


class Trial(Record):
    """One step that was tried. ``gain`` is over the choice before it, and ``p`` is one-sided.

    ``score`` is mean Dice over the patients, but with a target that is rightly not found as 1.
    """

    step: str
    score: float
    gain: float | None = None
    p: float | None = None
    kept: bool = False
    note: str = ""


class Selection(Document):
    """``members`` are folders under ``models``, beside this file.

    ``evidence`` identifies the trained folds that there were to choose from.
    """

    members: tuple[Annotated[str, Field(pattern=r"^\w[\w.+-]*$")], ...] = Field(min_length=1)
    post_processing: PostProcessing = PostProcessing()
    score: float
    cases: int
    trials: tuple[Trial, ...]
    evidence: str
