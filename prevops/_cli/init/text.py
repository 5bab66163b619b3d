"""The text of a new config."""

from __future__ import annotations

import json
import re
import textwrap
from dataclasses import dataclass, field
from typing import Any

_OPTIONS = """
# Optional. `prevops schema` lists every key.
# slack:
#   webhook_env: SLACK_WEBHOOK_URL    # the variable's name, never the URL
# schedule: "0 6 * * *"               # for `prevops serve`; hourly if unset
# drift:
#   limits: [0.01, 0.10]              # alert outside these, as well as on a change from normal
# segments: [country]
# rescaled:
#   path: "rescaled/{batch}.parquet"
"""


@dataclass(frozen=True)
class Proposal:
    """Keys for one section, what the user must still settle, and what is only worth knowing."""

    keys: dict[str, Any]
    doubts: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)

    def __or__(self, other: Proposal) -> Proposal:
        doubts, remarks = self.doubts + other.doubts, self.remarks + other.remarks
        return Proposal(self.keys | other.keys, doubts, remarks)


def config_text(name: str, sections: dict[str, Proposal]) -> str:
    lines = [f"name: {_yaml(name)}"]
    for section, proposal in sections.items():
        if proposal.keys:
            lines.append(f"{section}:")
        lines += [f"  {key}: {_yaml(value)}" for key, value in proposal.keys.items()]
        for comment in [*proposal.remarks, *(f"TODO: {doubt}" for doubt in proposal.doubts)]:
            lines += _comment(comment, "  # " if proposal.keys else "# ")
    return "\n".join(lines) + "\n" + _OPTIONS


def _yaml(value: Any) -> str:
    """JSON is YAML too, so whatever is not a plain word is written as JSON."""
    is_plain = isinstance(value, str) and re.fullmatch(r"[A-Za-z][\w./@-]*(:[\w./@-]+)*", value)
    if is_plain and value.lower() not in ("yes", "no", "on", "off", "true", "false"):
        return str(value)
    return json.dumps(value, ensure_ascii=not str(value).isprintable())


def _comment(text: str, start: str) -> list[str]:
    lines = ["".join(filter(str.isprintable, line)) for line in text.splitlines()]
    wrapper = textwrap.TextWrapper(
        100, start, start, break_long_words=False, break_on_hyphens=False
    )
    return [wrapped for line in lines for wrapped in wrapper.wrap(line)]
