"""Commands that take one config or a folder of them."""

import sys
from collections.abc import Callable
from pathlib import Path

from prevops._base import ConfigError, PrevopsError
from prevops._cli import BAD_USAGE, FAILED
from prevops._config import Config, load_configs, without_secrets


def for_each_monitor(
    path: str,
    work: Callable[[Config, bool], int],
    on_fault: Callable[[ConfigError], None] = lambda _: None,
) -> int:
    """`work` is told whether there are several. The exit code is the gravest of theirs."""
    try:
        configs = load_configs(path)
    except ConfigError as fault:
        on_fault(fault)
        raise
    if not Path(path).expanduser().is_dir():
        return max(work(config, False) for config in configs.values() if isinstance(config, Config))
    codes = set()
    for config in configs.values():
        try:
            if isinstance(config, ConfigError):
                on_fault(config)
                raise config
            codes.add(work(config, True))
        except Exception as found:  # one monitor's failure stops no other
            error = found if isinstance(found, PrevopsError) else without_secrets(found)
            print(
                f"prevops: {f'{config.name}: ' if isinstance(config, Config) else ''}{error}",
                file=sys.stderr,
            )
            codes.add(BAD_USAGE if isinstance(error, ConfigError) else FAILED)
    return min(codes - {0}, default=0)
