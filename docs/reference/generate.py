"""Write the reference pages that come from the config's schema and the command line's parser."""

import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from prevops._cli.arguments import parser

DOCS = Path(__file__).parents[1]
NOTE = "<!-- Written by `make reference`. Edit the source, and not this page. -->"
CONFIG = """\
# Config

One YAML file describes one monitor, and only `name`, `model` and `source` are needed.

- Relative paths start at the file that holds them.
- Values are read as typed, so a column named `007` or `NO` needs no quotes.
- A key with nothing after it takes its default, and an unknown key is an error.
- Durations are written `90s`, `15m`, `6h`, `2d` or `1w`.
- The file may hold 100,000 bytes.

For completion in an editor, save the [JSON Schema](../prevops.schema.json) with
`prevops schema > prevops.schema.json`, and start the config with
`# yaml-language-server: $schema=prevops.schema.json`.
"""
COMMANDS = """\
# Commands

Data goes to standard output, and logs to standard error. The exit code is 0 when done, also when
nothing is new. It is 1 on failure, 2 for bad usage or config, and 3 if `--fail-on-drift` is given
and a batch that this run recorded has drifted. With a folder, it is the gravest of the monitors'.
"""


def alternatives(schema: dict[str, Any], definitions: dict[str, Any]) -> Iterator[dict[str, Any]]:
    yield schema
    named = [definitions[schema["$ref"].rpartition("/")[2]]] if "$ref" in schema else []
    items = [schema["items"]] if isinstance(schema.get("items"), dict) else []
    for inner in (*named, *schema.get("anyOf", ()), *items):
        yield from alternatives(inner, definitions)


def section(prefix: str, schema: dict[str, Any], definitions: dict[str, Any]) -> Iterator[str]:
    yield f"\n## {prefix[:-1] or 'Top level'}\n\n{schema['description']}\n"
    yield "| Key | Default | Meaning |\n|---|---|---|"
    inner = {}
    for key, own in schema["properties"].items():
        forms = list(alternatives(own, definitions))
        inner |= {f"{prefix}{key}.": form for form in forms if "properties" in form}
        meaning = next(form["description"] for form in forms if "description" in form)
        choices = dict.fromkeys(f"`{choice}`" for form in forms for choice in form.get("enum", ()))
        meaning += f" The choices are {', '.join(choices)}." * bool(choices)
        default = own.get("default")
        shown = f"`{json.dumps(default).strip(chr(34))}`"
        shown = "" if default is None or isinstance(default, dict | list) else shown
        shown = "required" if key in schema.get("required", ()) else shown
        yield f"| `{prefix}{key}` | {shown} | {meaning} |"
    for name, form in inner.items():
        yield from section(name, form, definitions)


def commands() -> Iterator[str]:
    choices: Any = next(action.choices for action in parser()._actions if action.choices)
    for name, command in choices.items():
        yield f"\n## prevops {name}\n\n{command.description[0].upper()}{command.description[1:]}."
        if actions := command._actions[1:]:
            yield "\n| Argument | Meaning |\n|---|---|"
        for action in actions:
            flag = action.option_strings[0] if action.option_strings else action.dest.upper()
            value = "" if action.nargs == 0 or flag[0] != "-" else action.metavar or "VALUE"
            yield f"| `{f'{flag} {value}'.strip()}` | {action.help % vars(action)} |"


def pages() -> dict[str, str]:
    text = subprocess.check_output([sys.executable, "-m", "prevops", "schema"], text=True)
    keys = section("", schema := json.loads(text), schema["$defs"])
    return {
        "prevops.schema.json": text,
        "reference/config.md": f"{NOTE}\n\n{CONFIG}" + "\n".join(keys) + "\n",
        "reference/commands.md": f"{NOTE}\n\n{COMMANDS}" + "\n".join(commands()) + "\n",
    }


if __name__ == "__main__":
    for page, content in pages().items():
        (DOCS / page).write_text(content)
