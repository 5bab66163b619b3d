"""Where true labels come back, for batches that were audited."""

from pydantic import field_validator

from prevops._config.base import Columns, Location, Section, Text


class Labels(Section):
    """True labels for a random sample of a batch's rows, or for all of them."""

    path: Location
    """One file for each batch; {batch} stands for its name. In .xlsx, ids survive a spreadsheet."""
    id: Text = "id"
    """The column that names a row, in the batch and in the labels."""
    label: Text = "label"
    """The column that holds 1/0, yes/no or true/false, and is empty where there is no label."""
    show: Columns = ()
    """Columns of the batch that `prevops audit` copies into the sheet, to help with labelling."""

    @field_validator("path")
    @classmethod
    def _names_the_batch(cls, path: str) -> str:
        if path.count("{batch}") != 1:
            raise ValueError("put {batch} in it once, as in labels/{batch}.xlsx")
        return path
