"""Files that prevops writes: the rescaled copy and the audit sheet."""

from typing import TYPE_CHECKING

from prevops._lazy import on_first_use

if TYPE_CHECKING:
    from prevops._export.audit_sheet import check_destination, write_sheet
    from prevops._export.rewrite import check_output, rewrite_batch
else:
    __getattr__ = on_first_use(__file__)
