# An example config, as compose.yaml mounts it. MLflow's address comes from MLFLOW_TRACKING_URI.
name: card-fraud
model:
  uri: models:/card-fraud@champion
source:
  path: /data/scored/{batch}.parquet
  score: fraud_score
  settle: 5m  # leave a file alone while it may still be written
mlflow:
  ui_url: http://localhost:5000  # for the links in Slack
slack:
  webhook_env: SLACK_WEBHOOK_URL
