# Deploys the monitor to a work pool. The worker needs prevops installed and can read the config.
#
#   prefect work-pool create prevops --type process
#   PREVOPS_CONFIG=/etc/prevops/prevops.yaml prefect --no-prompt deploy --all --prefect-file deploy/prefect.yaml
#   prefect worker start --pool prevops --limit 1
#
# Parameters show in Prefect's UI. They hold the config's path, and secrets stay with the worker.
name: prevops

pull: []  # the flows come from the installed package

deployments:
  - name: monitor
    entrypoint: prevops.flows.monitor
    parameters:
      config: "{{ $PREVOPS_CONFIG }}"  # absolute, since a worker runs in a temporary folder
    work_pool:
      name: prevops
    schedules:
      - cron: "0 * * * *"
        timezone: UTC

  - name: backfill
    entrypoint: prevops.flows.backfill
    parameters:
      config: "{{ $PREVOPS_CONFIG }}"
    work_pool:
      name: prevops
