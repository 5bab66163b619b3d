# The whole stack on one machine. Neither UI has a login, so both listen on localhost only.
#
# Once, write the settings to deploy/.env. The database keeps the first password that it is given.
#
#   test -e deploy/.env || (umask 077 && echo "POSTGRES_PASSWORD=$(openssl rand -hex 16)" > deploy/.env)
#
# Add SLACK_WEBHOOK_URL=... and PREVOPS_DATA=/srv/risk to that file. Then, and after each upgrade:
#
#   docker compose --file deploy/compose.yaml up --build --detach
#
# An upgrade migrates MLflow's database, so back up the postgres volume first.
name: prevops

x-prevops: &prevops
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  restart: unless-stopped

x-patient: &patient
  interval: 10s
  start_period: 2m

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: prevops
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in deploy/.env, in letters and digits}
      POSTGRES_DB: mlflow
    configs:
      - source: second-database
        target: /docker-entrypoint-initdb.d/prefect.sql
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      <<: *patient
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, prevops, --dbname, prefect]

  mlflow:
    <<: *prevops
    # A newer MLflow refuses to start on an older schema.
    command: >
      sh -c 'mlflow db upgrade "$$MLFLOW_BACKEND_STORE_URI"
      && exec mlflow server --host 0.0.0.0 --port 5000 --artifacts-destination /artifacts
      --allowed-hosts mlflow:5000,localhost:5000,127.0.0.1:5000'
    environment:
      MLFLOW_BACKEND_STORE_URI: postgresql+psycopg://prevops:${POSTGRES_PASSWORD}@postgres/mlflow
    ports:
      - 127.0.0.1:5000:5000
    volumes:
      - artifacts:/artifacts
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      <<: *patient
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:5000/health')"]

  prefect:
    <<: *prevops
    command: prefect server start --host 0.0.0.0 --port 4200
    environment:
      PREFECT_SERVER_DATABASE_CONNECTION_URL: postgresql+asyncpg://prevops:${POSTGRES_PASSWORD}@postgres/prefect
      PREFECT_SERVER_UI_API_URL: http://localhost:4200/api
      PREFECT_SERVER_UI_STATIC_DIRECTORY: /home/prevops/ui  # the default is writable by root only
    ports:
      - 127.0.0.1:4200:4200
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      <<: *patient
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:4200/api/health')"]

  deploy:
    <<: *prevops
    restart: "no"
    command: >
      sh -c "prefect work-pool create prevops --type process --overwrite
      && prefect --no-prompt deploy --all"
    environment:
      PREFECT_API_URL: http://prefect:4200/api
      PREVOPS_CONFIG: /etc/prevops/prevops.yaml
    depends_on:
      prefect: {condition: service_healthy}

  worker:
    <<: *prevops
    environment:
      PREFECT_API_URL: http://prefect:4200/api
      MLFLOW_TRACKING_URI: http://mlflow:5000
      SLACK_WEBHOOK_URL: ${SLACK_WEBHOOK_URL:?set it to the webhook's URL}
    volumes:
      # The folder, since a mounted file misses edits that an editor saves by renaming.
      - .:/etc/prevops:ro
      - ${PREVOPS_DATA:?set it to the folder that holds scored/}:/data
    depends_on:
      deploy: {condition: service_completed_successfully}
      mlflow: {condition: service_healthy}

configs:
  second-database:
    content: CREATE DATABASE prefect;

volumes:
  postgres:
  artifacts:
