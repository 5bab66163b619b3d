"""What people see: Slack messages, charts and the Evidently report."""
