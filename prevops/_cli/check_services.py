"""Whether Prefect and Slack answer."""

from collections.abc import Iterator

import httpx
from prefect import get_client
from prefect.settings import get_current_settings

from prevops._base import PrevopsError, Unavailable
from prevops._cli.check_findings import Doubt
from prevops._cli.serve import cron_schedule
from prevops._config import Config, Slack
from prevops._notify import TIMEOUT, Message, secret_of, send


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


def slack_lines(config: Config, *, test_message: bool) -> Iterator[str]:
    if config.slack is None:
        if test_message:
            raise PrevopsError("There is no slack section to send a test message with.")
        yield Doubt("There is no slack section, so alerts are recorded but nobody is told.")
    elif test_message:
        text = "prevops: this is a test message from `prevops check`."
        body = f"{config.name}: this is a test message. Alerts will arrive here."
        block = {"type": "section", "text": {"type": "plain_text", "text": body, "emoji": False}}
        send(config.slack, Message(text, [block], lead="failing"))
        yield "The test message was delivered."
    else:
        yield f"{_answer(config.slack)} Only --test-message shows that a message arrives."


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
