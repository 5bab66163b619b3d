"""What a message says, and the channels that carry it."""

from typing import TYPE_CHECKING

from prevops._lazy import on_first_use

if TYPE_CHECKING:
    from prevops._notify.channels import Destination, destinations
    from prevops._notify.message import Message, compose, lead_of
    from prevops._notify.slack import LONGEST_SEND, TIMEOUT, secret_of, upload_chart
else:
    __getattr__ = on_first_use(__file__)
