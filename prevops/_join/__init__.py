"""True labels: where they come back, and their join to a batch's rows."""

from typing import TYPE_CHECKING

from prevops._lazy import on_first_use

if TYPE_CHECKING:
    from prevops._join.files import how_to_label, label_etags, label_path, read_sheet
    from prevops._join.ids import clean_ids, join_labels, repeated
else:
    __getattr__ = on_first_use(__file__)
