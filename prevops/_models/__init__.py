"""A model's validation results, into and out of MLflow."""

from typing import TYPE_CHECKING

from prevops._lazy import on_first_use

if TYPE_CHECKING:
    from prevops._models.client import answering, artifact_folder, connect, sqlite_file
    from prevops._models.model import FindModel, ResolvedModel
    from prevops._models.model_uri import locate
    from prevops._models.resolve import model_finder, resolve_model
    from prevops._models.stored import log_validation
else:
    __getattr__ = on_first_use(__file__)
