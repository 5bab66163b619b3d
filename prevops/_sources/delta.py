"""Batches in a Delta table."""

from prevops._sources.files import FileSource


class DeltaSource(FileSource):
    pass
