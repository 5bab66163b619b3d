"""`prevops schema`."""

import json
from argparse import Namespace

from prevops._config.monitor import Config


def main(args: Namespace) -> int:
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    print(json.dumps(dialect | Config.model_json_schema(), indent=2))
    return 0
