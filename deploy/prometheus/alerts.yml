# For Prometheus's rule_files. They expect Airlock to be scraped as the job `airlock`.
groups:
  - name: airlock
    rules:
      - alert: AirlockIsDown
        expr: up{job="airlock"} == 0 or airlock_ready == 0
        for: 5m
        annotations:
          summary: No sandbox can be made. Those that run are not affected.
      - alert: AirlockFailsRequests
        expr: sum(increase(airlock_http_requests_total{code=~"500|507"}[10m])) > 5
        annotations:
          summary: Requests fail by a fault or a full disk. The log has the ids of the former.
      - alert: AirlockSandboxesCrash
        expr: sum(increase(airlock_sandbox_events_total{cause=~"vm_died|vm_missing|node_lost"}[10m])) > 5
        annotations:
          summary: VMs are dying. The log says why.
      - alert: AirlockCheckpointsFail
        expr: sum(increase(airlock_checkpoint_attempts_total{outcome="failed"}[15m])) > 5
        annotations:
          summary: Checkpoints fail, most often because a pool is full.
      - alert: AirlockUploadsLag
        expr: max(airlock_upload_backlog_age_seconds) > 900
        annotations:
          summary: Paused sandboxes would be lost with their node's disk.
      - alert: AirlockIsNearlyFull
        expr: max(airlock_memory_admitted_bytes / airlock_memory_capacity_bytes) > 0.9
        for: 15m
        annotations:
          summary: Creates will soon get 429.
      - alert: AirlockNodeIsMissing
        expr: max by (state) (airlock_nodes{state=~"silent|lost"}) > 0
        for: 2m
        annotations:
          summary: A node has not renewed its lease. See `airlock node ls`.
