"""Every command and flag. This imports nothing slow, so that --help is instant."""

from argparse import Action, ArgumentParser
from typing import Any

_EXIT_CODES = "Exit codes: 0 done, 1 failed, 2 bad usage or config, 3 drift (with --fail-on-drift)."
_JSON = "print JSON: a list with one object for each batch and segment"


class _Version(Action):
    def __call__(self, parser: ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(f"prevops {version('prevops')}")
        parser.exit()


def parser() -> ArgumentParser:
    top = ArgumentParser(
        prog="prevops",
        description="Monitor the true rate behind a classifier's flags.",
        epilog=_EXIT_CODES,
        allow_abbrev=False,
    )
    top.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, does: str, *, config: bool = True, many: bool = False) -> ArgumentParser:
        # An abbreviated flag that works today would break when a similar one is added.
        sub = commands.add_parser(name, help=does, description=does, allow_abbrev=False)
        if config:
            sub.add_argument(
                "config",
                nargs="?",
                default="prevops.yaml",
                help=f"{'a config, or a folder of them; ' * many}default: %(default)s",
            )
        return sub

    demo = command("demo", "show the whole job on simulated data", config=False)
    demo.add_argument("--dir", default="prevops-demo", help="where to work; default: %(default)s")

    _estimate(command("estimate", "estimate the true rate in one file", config=False))

    init = command("init", "write a config from a model and a sample batch", config=False)
    init.add_argument("model", help="such as models:/card-fraud@champion")
    init.add_argument("sample", help="one scored batch, such as scored/2026-03-01.parquet")
    init.add_argument("--output", default="prevops.yaml", help="default: %(default)s")
    init.add_argument("--name", help="the monitor's name; default: from the model's")
    init.add_argument("--tracking-uri", help="default: MLFLOW_TRACKING_URI, else ./mlflow.db")

    check = command("check", "try a config, and change nothing", many=True)
    check.add_argument("--test-message", action="store_true", help="send one to every channel")

    run = command("run", "record new batches and send alerts, with no orchestrator", many=True)
    run.add_argument("--json", action="store_true", help=_JSON)
    run.add_argument("--dry-run", action="store_true", help="replay all batches; write nothing")
    run.add_argument("--fail-on-drift", action="store_true", help="exit 3 if a new batch drifted")

    command("serve", "run on the config's schedule, as a Prefect deployment", many=True)
    deploy = command("deploy", "make a scheduled Prefect deployment for a work pool", many=True)
    deploy.add_argument("--work-pool", default="prevops", help="default: %(default)s")

    status = command("status", "show every monitor, worst first", config=False)
    status.add_argument("config", nargs="?", default=".", help="a config or a folder; default: .")
    status.add_argument("--json", action="store_true", help="print JSON")
    status.add_argument("--html", metavar="FILE", help="write one page, with a chart for each")

    compare = command("compare", "estimate the difference between two periods")
    for period in ("before", "after"):
        compare.add_argument(f"--{period}", required=True, metavar="A..B", help="both ends count")
    compare.add_argument("--json", action="store_true", help="print JSON")
    _threshold(command("threshold", "choose a threshold at the latest batch's rate"))

    backfill = command("backfill", "recompute batches with today's config, and send nothing")
    backfill.add_argument("--start", help="the first batch or date; default: the earliest")
    backfill.add_argument("--end", help="the last batch or date; default: the latest")
    backfill.add_argument(
        "--model", metavar="URI", help="default: the version that each batch was recorded with"
    )
    backfill.add_argument("--json", action="store_true", help=_JSON)

    history = command("history", "show what has been recorded, and where things stand")
    history.add_argument("--last", type=int, metavar="N", help="only the latest N batches")
    history.add_argument("--json", action="store_true", help=_JSON)

    accept = command("accept", "take today's level as the new normal")
    accept.add_argument(
        "--source", action="store_true", help="instead, let a new source continue the records"
    )
    accept.add_argument("--note", default="", help="why, for the record")

    mute = command("mute", "send no messages until a given time")
    when = mute.add_mutually_exclusive_group(required=True)
    when.add_argument(
        "--until", metavar="TIME", help="such as 2026-03-09 or 2026-03-09T08:00 (UTC)"
    )
    when.add_argument("--for", dest="duration", help="such as 6h or 3d")
    when.add_argument("--off", action="store_true", help="end the mute now")
    mute.add_argument("--note", default="", help="why, for the record")

    audit = command("audit", "draw a random sample of a batch to be labelled")
    audit.add_argument("--batch", help="default: the latest")
    audit.add_argument("--size", type=int, default=100, help="rows to draw; default: %(default)s")
    audit.add_argument("--output", help="default: where labels.path expects it")

    command("schema", "print the config's JSON Schema, for editors", config=False)
    return top


def _threshold(threshold: ArgumentParser) -> None:
    goal = threshold.add_mutually_exclusive_group(required=True).add_argument
    goal("--flagged", type=int, metavar="N", help="the most rows to flag")
    goal("--precision", type=float, help="the least precision, such as 0.8")
    goal("--recall", type=float, help="the least recall, such as 0.9")
    goal("--costs", metavar="FP,FN", help="of a false positive and of a false negative")
    threshold.add_argument("--batch", help="default: the latest")
    threshold.add_argument("--class", dest="class_name", help="which one, if there are several")
    threshold.add_argument("--json", action="store_true", help="print JSON")


def _estimate(estimate: ArgumentParser) -> None:
    add = estimate.add_argument
    add("file", help="a file or folder of scored rows")
    add("--score", metavar="COLUMN", help="the positive class's probability, or score_{class}")
    add("--weight", metavar="COLUMN", help="amounts or impressions, for a rate by those")
    add("--prediction", metavar="COLUMN", help="predicted labels; they decide what is flagged")
    add("--positive", metavar="LABEL", help="the positive class, where labels are not 0 and 1")
    add("--negative", nargs="+", action="extend", metavar="LABEL", help="the negative classes")
    scales = ("probability", "percent", "logit", "complement", "confidence")
    add("--scale", choices=scales, help="what the score column holds")
    add("--columns", nargs="+", metavar="NAME", help="for a text file that has no header")
    add("--sheet", help="the worksheet, where several hold the score column")
    add("--max-missing", metavar="SHARE", help="of rows without a score; default: 0.05")
    add("--model", metavar="URI", help="take the validation results from MLflow")
    add("--swap-classes", choices=("true", "false"), help="as model.swap_classes in a config")
    add("--recall", type=float, help="from validation, such as 0.8")
    add("--specificity", type=float, help="from validation, such as 0.97")
    add("--positives", type=int, metavar="N", help="positive rows in validation")
    add("--negatives", type=int, metavar="N", help="negative rows in validation")
    add("--threshold", type=float, help="flag scores from here up; default: those above 0.5")
    add("--json", action="store_true", help="print JSON")
