"""MLflow: validation results in; ledger, records and timeline out."""
