"""Labels in one file for each batch, such as the sheets that people fill in."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from prevops._base import digest
from prevops._config import Config, LabelSettings
from prevops._estimation import Validation
from prevops._join.ids import clean_ids, join_labels, listed
from prevops._join.source import (
    Joined,
    LabelSource,
    check_rows_of_labels,
    label_values,
    positive_class,
    probabilities_in,
    read_labels,
    times_in,
    unclear_label,
    words_in,
)
from prevops._scan import Rows, read_text_chunk
from prevops._sources import (
    BatchRef,
    Pattern,
    Projection,
    chunks,
    column,
    fill,
    list_files,
    normal_path,
)


@dataclass(frozen=True)
class FileLabels(LabelSource):
    settings: LabelSettings

    def etags(self, config: Config, batches: Sequence[BatchRef]) -> dict[str, str]:
        pattern = Pattern(self.settings.path or "")
        return {
            name: digest([file.size, file.version])
            for file in list_files(pattern.root, pattern.may_enter)
            if (name := pattern.name(file.path))
        }

    def join(self, config: Config, batch: BatchRef, rows: Rows, validation: Validation) -> Joined:
        settings, positive = self.settings, positive_class(config, validation)
        path = label_path(settings, batch.name)
        sheet = read_labels(settings, partial(read_text_chunk, path))
        codes, words = words_in(sheet, settings)
        values, unclear, warnings = label_values(words, validation, positive)
        if unclear:
            rarest = min(unclear, key=np.bincount(codes).__getitem__)  # the likeliest slip
            raise unclear_label(
                f"{path}, {listed(sheet, codes == rarest)}", settings, validation, positive
            )
        filled = ~np.isnan(values[codes])
        ids, times = clean_ids(column(sheet, settings.id)), times_in(sheet, settings)
        check_rows_of_labels(sheet, settings, filled, ids, times)

        def all_ids() -> pa.Array:
            read = chunks(config.source, batch, Projection.of(settings.id))
            return pa.concat_arrays([clean_ids(column(chunk, settings.id)) for chunk in read])

        kept, batch_ids = np.flatnonzero(filled), clean_ids(rows.table[settings.id])
        lines, more = join_labels(
            sheet.take(kept), ids.take(kept), values[codes][kept], batch_ids, all_ids
        )
        if 0 < len(kept) < len(filled) < len(batch_ids):
            more += (
                f"{len(filled) - len(kept):,} of the audit's {len(filled):,} rows have no label. "
                "That is harmless unless they were skipped for being hard, or for their answer.",
            )
        cells = values[codes], times, probabilities_in(sheet, settings)
        labels, known, chances = (np.append(own[kept], np.nan)[lines] for own in cells)
        return Joined(labels, known, chances, warnings + more, path)


def label_path(labels: LabelSettings, batch: str) -> str:
    return normal_path(fill(labels.path or "", batch))
