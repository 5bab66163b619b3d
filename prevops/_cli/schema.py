"""`prevops schema`."""

import json
from argparse import Namespace
from datetime import timedelta
from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from prevops._config import Config, Section


class _Schema(GenerateJsonSchema):
    def encode_default(self, default: Any) -> Any:
        """Editors insert defaults, so they must be as a config writes them."""
        if isinstance(default, timedelta):
            return f"{default.days}d" if default.days else f"{default.seconds // 60}m"
        return {} if isinstance(default, Section) else super().encode_default(default)


def schema_command(args: Namespace) -> int:
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    print(json.dumps(dialect | Config.model_json_schema(schema_generator=_Schema), indent=2))
    return 0
