groups:
  - name: nearwise
    rules:
      # Only this alert needs to know how the servers were found: as the job "nearwise", or through
      # the pods' annotations, by a job of any name that copies pod labels.
      - alert: NearwiseDown
        expr: (up{job="nearwise"} or up{app_kubernetes_io_name="nearwise"}) < 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."

      # Callers' own mistakes and deadlines are left out.
      - alert: NearwiseErrors
        expr: >-
          sum by (instance) (rate(grpc_server_handled_total{
          grpc_service="nearwise.v1.NearwiseService",
          grpc_code=~"Internal|Unknown|DataLoss|Unavailable"}[5m]))
          / sum by (instance) (rate(grpc_server_handled_total{
          grpc_service="nearwise.v1.NearwiseService"}[5m]))
          > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} fails over 1% of calls. See its log."

      - alert: NearwiseSlowSearches
        expr: >-
          histogram_quantile(0.99, sum by (instance, le)
          (rate(nearwise_query_first_hit_seconds_bucket[5m])))
          > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "1 search in 100 on {{ $labels.instance }} waits over 250 ms for its first hit."

      - alert: NearwiseOverloaded
        expr: rate(nearwise_refusals_total{reason="overloaded"}[5m]) > 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is shedding load. Add workers or replicas."

      - alert: NearwiseReplicaBehind
        expr: nearwise_replica_lag_seconds > 60
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot follow its store, and may serve old data."

      - alert: NearwiseStoreFull
        expr: increase(nearwise_refusals_total{reason="store_full"}[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} refuses writes because the store's disk is full."

      - alert: NearwiseStoreFailing
        expr: increase(nearwise_store_failures_total[15m]) > 2
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps failing to reach its store or merge. See its log."

      - alert: NearwiseWorkersDying
        expr: increase(nearwise_worker_restarts_total[15m]) > 2
        labels: {severity: warning}
        annotations:
          summary: "Workers of {{ $labels.instance }} keep dying. Check its memory limit."
