# Deploys savedflow's flows to a work pool whose workers have savedflow installed:
#
#   export SAVEDFLOW_POOL=models SAVEDFLOW_FILE=/etc/models/pipelines.toml SAVEDFLOW_PIPELINE=scorer
#   prefect deploy --prefect-file prefect.yaml --all
#
# Workers run in temporary folders, so every path must be absolute. Prefect stores parameters in
# clear: keep secrets in the workers' environment, or in blocks that the pipeline file names.
name: savedflow
pull: []

definitions:
  pool: &pool
    name: "{{ $SAVEDFLOW_POOL }}"

deployments:
  # One pipeline of a file. Copy this entry for each further one, and set its schedule here.
  - name: "{{ $SAVEDFLOW_PIPELINE }}"
    entrypoint: savedflow.deployments.running.run_pipeline
    parameters:
      file: "{{ $SAVEDFLOW_FILE }}"
      name: "{{ $SAVEDFLOW_PIPELINE }}"
    concurrency_limit: 1
    schedules:
      - interval: 600
    triggers:
      - type: event
        expect: [savedflow.checkpoint.written]
        match:
          prefect.resource.id: ["savedflow.checkpoint.*", "savedflow.pipeline.{{ $SAVEDFLOW_PIPELINE }}"]
    work_pool: *pool

  # Started by hand, with the flow's own parameters.
  - name: export
    entrypoint: savedflow.flows.export_model
    work_pool: *pool
  - name: convert
    entrypoint: savedflow.flows.convert_model
    work_pool: *pool
  - name: publish
    entrypoint: savedflow.flows.publish_model
    work_pool: *pool
  - name: watch
    entrypoint: savedflow.flows.watch_checkpoints
    work_pool: *pool
  - name: rollback
    entrypoint: savedflow.flows.rollback_model
    work_pool: *pool
