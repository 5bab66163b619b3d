# One image for the worker, MLflow and Prefect. From the repository's root:
#   docker build --file deploy/Dockerfile --tag prevops .
FROM python:3.11-slim

COPY pyproject.toml README.md deploy/constraints.txt /src/
COPY prevops /src/prevops
RUN pip install --no-cache-dir --constraint /src/constraints.txt "/src[s3,sql]" \
    && useradd --create-home --uid 1000 prevops \
    && install --directory --owner prevops /artifacts
COPY deploy/prefect.yaml /home/prevops/prefect.yaml

USER prevops
WORKDIR /home/prevops
CMD ["prefect", "worker", "start", "--pool", "prevops", "--limit", "1"]
