"""True labels: where they come back, and their join to a batch's rows."""

from typing import TYPE_CHECKING

from prevops._lazy import on_first_use

if TYPE_CHECKING:
    from prevops._join.files import label_path
    from prevops._join.ids import clean_ids, repeated
    from prevops._join.source import Joined, LabelSource, how_to_label, label_source, positive_class
else:
    __getattr__ = on_first_use(__file__)
