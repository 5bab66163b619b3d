"""What a run puts out beside its records: copies, messages, charts and reports."""
