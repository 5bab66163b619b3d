"""When to notify: incidents, reminders and muting. The time is always passed in."""

from prevops._alerts.incidents import (
    ALARMS,
    MAX_DETAIL,
    TOPICS,
    Alerts,
    Kind,
    Notification,
    Topic,
    after_audit,
    after_batch,
    after_late_batch,
)
from prevops._alerts.overdue import health, mended, reminder, silence, worth_sending
from prevops._alerts.state import (
    PART_BATCHES,
    READ_AGAIN,
    READ_LAST,
    Delivery,
    Entry,
    Lease,
    RecordRef,
    State,
    order_of,
)
