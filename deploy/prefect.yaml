# Deploys the monitor to a work pool. The worker needs prevops installed and can read the config.
#
#   prefect work-pool create prevops --type process
#   PREVOPS_CONFIG=/etc/prevops/prevops.yaml prefect --no-prompt deploy --all --prefect-file deploy/prefect.yaml
#   prefect worker start --pool prevops --limit 1
#
# Deploy again with another PREVOPS_CONFIG to add a monitor.
# Parameters show in Prefect's UI. They hold the config's path, and secrets stay with the worker.
name: prevops

# Prefect replaces a deployment of the same name, so each config's path gives a name of its own.
build:
  - prefect.deployments.steps.run_shell_script:
      id: config
      shell: true
      stream_output: false
      script: >-
        case "$PREVOPS_CONFIG" in /*) ;; *) echo "Set PREVOPS_CONFIG to an absolute path." >&2; exit 1 ;; esac;
        stem=$(basename "${PREVOPS_CONFIG%.*}" | tr -cd 'A-Za-z0-9_-');
        echo "$stem-$(printf %s "$PREVOPS_CONFIG" | cksum | cut -d' ' -f1)"

pull: []  # the flows come from the installed package

deployments:
  - name: "monitor-{{ config.stdout }}"
    entrypoint: prevops.flows.monitor
    parameters:
      config: "{{ $PREVOPS_CONFIG }}"  # absolute, since a worker runs in a temporary folder
    work_pool:
      name: prevops
    schedules:
      - cron: "0 * * * *"
        timezone: UTC

  - name: "backfill-{{ config.stdout }}"
    entrypoint: prevops.flows.backfill
    parameters:
      config: "{{ $PREVOPS_CONFIG }}"
    work_pool:
      name: prevops
