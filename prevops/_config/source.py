"""Where batches are, how to read them, and where their rescaled copies go."""

from prevops._config.base import Location, Section, Text


class Source(Section):
    """The scored batches."""

    path: Location
    """A pattern in which {batch} stands for each batch's name."""
    score: Text
    """The column that holds the positive class's probability."""
    model_version: Text | None = None
    """The column that says which registered version scored each row."""
