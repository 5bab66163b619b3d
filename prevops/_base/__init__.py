"""Errors, histograms, batch summaries, batch names and array inputs."""

from prevops._base.batch_names import (
    Period,
    Span,
    are_counters,
    batch_order,
    batch_span,
    batch_spans,
    batch_time,
    needs_date_format,
    period_of,
)
from prevops._base.cell_names import (
    FORMULA_START,
    MISSING_WORDS,
    NO,
    YES,
    as_text,
    binary_classes,
    class_of,
    name_of,
)
from prevops._base.class_inputs import (
    CLASS_SUM_ERROR,
    are_words,
    as_class_numbers,
    as_class_scores,
    as_labels,
    as_sample_labels,
    class_numbers,
    has_class_columns,
)
from prevops._base.errors import (
    ConfigError,
    InputError,
    InvalidBatch,
    MlflowDown,
    MlflowRefused,
    Outage,
    PrevopsError,
    TimedOut,
    Unavailable,
    Unexpected,
    need,
    timed_out,
)
from prevops._base.histogram import (
    BINS,
    DOUBLINGS,
    MIDDLE,
    STEPS,
    Cutoff,
    Floats,
    Histogram,
    Integers,
    bin_of,
    bin_scores,
    is_hard,
    recount,
)
from prevops._base.inputs import (
    MAX_WEIGHT,
    aligned,
    as_categories,
    as_count,
    as_counts,
    as_frame_of,
    as_scores,
    as_share,
    as_weights,
    require_length,
)
from prevops._base.log import log, logging_to
from prevops._base.partition import MAX_CLASSES, Partition
from prevops._base.summary import (
    MAX_SEGMENT_VALUES,
    POOLED,
    BatchSummary,
    Fingerprint,
    Segment,
    ValueCounts,
    digest,
    fingerprint,
)
from prevops._base.threads import COPY_THREADS, THREADS, in_threads
