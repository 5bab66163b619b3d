"""Where batches and labels are, and how their rows are read."""

from typing import TYPE_CHECKING

from prevops._lazy import on_first_use

if TYPE_CHECKING:
    from prevops._sources.batch import (
        BatchRef,
        Chunk,
        File,
        FileSlice,
        Listing,
        Load,
        Projection,
        Source,
    )
    from prevops._sources.batch_column import mixed
    from prevops._sources.cells import labels, names, numbers, text_of
    from prevops._sources.columns import NoSuchKey, column, plain, position
    from prevops._sources.files import single_file
    from prevops._sources.formats.detect import read_part
    from prevops._sources.frame import FrameBatch, FrameSource
    from prevops._sources.limits import MAX_MODEL_VERSIONS, is_like_a_name, withholding_cells
    from prevops._sources.pattern import Pattern, fill
    from prevops._sources.predictions import meaning, values_in, with_negative
    from prevops._sources.read import (
        chunks,
        counted,
        find_batches,
        loads,
        origin_of,
        part_loads,
        pieces,
        source_for,
    )
    from prevops._sources.scores import NotANumber, Scored, read_scores
    from prevops._sources.storage import (
        filesystem,
        is_remote,
        list_files,
        machine_folder,
        normal_path,
        reaching,
    )
else:
    __getattr__ = on_first_use(__file__)
