"""Whether MLflow takes writes, and whether Prefect and the channels answer."""

from collections.abc import Iterator

import httpx
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from prefect import get_client
from prefect.settings import get_current_settings

from prevops._base import PrevopsError, Unavailable
from prevops._cli.check.findings import Doubt
from prevops._cli.serve import cron_schedule
from prevops._config import Config, Slack
from prevops._notify import TIMEOUT, Destination, secret_of
from prevops._store import ROLE, Ledger


def prefect_lines(config: Config) -> Iterator[str]:
    cron_schedule(config)
    yield f"Schedule {config.schedule!r}, {config.timezone}"
    url = get_current_settings().api.url
    if not url:
        yield "No PREFECT_API_URL is set: `prevops serve` starts a server, and `run` needs none."
        return
    try:
        with get_client(sync_client=True, httpx_settings={"timeout": TIMEOUT}) as client:
            client.hello().raise_for_status()
    except (httpx.HTTPError, httpx.InvalidURL, RuntimeError) as error:
        reason = str(error).partition("\n")[0][:200] or type(error).__name__
        raise Unavailable(f"{url} is not answering ({reason}). Check PREFECT_API_URL.") from None
    yield f"{url} answers."


def channel_lines(channel: Destination, monitor: str, *, test_message: bool) -> Iterator[str]:
    target = channel.resolved()
    if test_message:
        channel.send_trial(monitor)
        yield "The test message was delivered."
    else:
        said = (
            _answer(target)
            if isinstance(target, Slack)
            else f"It is a URL for {target.service_name}."
        )
        yield f"{said} Only --test-message shows that a message arrives."


def no_channel_lines(*, test_message: bool) -> Iterator[str]:
    if test_message:
        raise PrevopsError("There is no slack section and no notify to send a test message with.")
    yield Doubt(
        "There is no slack section and no notify, so alerts are recorded but nobody is told."
    )


def try_writing(client: MlflowClient, ledger: Ledger | None) -> None:
    """Make a write that changes nothing, which a server that refuses writes refuses too."""
    if ledger:
        client.set_tag(ledger.run_id, ROLE, "ledger")
        return
    for existing in client.search_experiments(max_results=1):
        try:
            client.create_experiment(existing.name)
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise


def _answer(slack: Slack) -> str:
    secret = secret_of(slack)
    try:
        if not slack.has_bot:
            # Any request to the webhook itself might post, so only its host is asked.
            httpx.head(httpx.URL(secret).copy_with(raw_path=b"/"), timeout=TIMEOUT)
            return "The webhook's host answers."
        url, bearer = f"{slack.api_url.rstrip('/')}/auth.test", f"Bearer {secret}"
        reply = httpx.post(url, headers={"Authorization": bearer}, timeout=TIMEOUT)
        said = reply.raise_for_status().json()
    except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
        raise Unavailable(
            f"Slack is not answering ({type(error).__name__}). Check its address and the network."
        ) from None
    if not said.get("ok"):
        raise PrevopsError(f"Slack refused the bot's token ({said.get('error')}). Check it.")
    return "Slack accepts the bot's token."
