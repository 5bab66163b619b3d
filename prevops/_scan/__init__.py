"""From rows to a BatchSummary: score checks, threads and Dask."""

from typing import TYPE_CHECKING

from prevops._lazy import on_first_use

if TYPE_CHECKING:
    from prevops._scan.checks import check_rows
    from prevops._scan.cluster import sum_on_cluster
    from prevops._scan.rows import (
        Rows,
        common_schema,
        conform,
        read_rows,
        read_text_chunk,
        read_text_table,
    )
    from prevops._scan.scan import model_versions, scan_batch
    from prevops._scan.tally import by_version, changed_while_read
    from prevops._scan.values import read_whole, settled
else:
    __getattr__ = on_first_use(__file__)
