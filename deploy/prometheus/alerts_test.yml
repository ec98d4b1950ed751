# promtool test rules alerts_test.yml
# In each case the instance "bad" must fire, and "good", a near miss, must not.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - interval: 1m
    input_series:
      - series: up{job="nearwise",instance="bad"}
        values: 0x30
      - series: up{job="nearwise",instance="good"}
        values: 1x19 0 1x9
      - series: up{job="kubernetes-pods",app_kubernetes_io_name="nearwise",instance="pod"}
        values: 0x30
      - series: up{job="kubernetes-pods",app_kubernetes_io_name="other",instance="good"}
        values: 0x30
    alert_rule_test:
      - alertname: NearwiseDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: nearwise, instance: bad, severity: critical}
            exp_annotations:
              summary: bad does not answer scrapes.
          - exp_labels:
              job: kubernetes-pods
              app_kubernetes_io_name: nearwise
              instance: pod
              severity: critical
            exp_annotations:
              summary: pod does not answer scrapes.

  - interval: 1m
    input_series:
      - series: grpc_server_handled_total{grpc_service="nearwise.v1.NearwiseService",instance="bad",grpc_code="OK"}
        values: 0+100x30
      - series: grpc_server_handled_total{grpc_service="nearwise.v1.NearwiseService",instance="good",grpc_code="OK"}
        values: 0+100x30
      - series: grpc_server_handled_total{grpc_service="nearwise.v1.NearwiseService",instance="bad",grpc_code="Internal"}
        values: 0+2x30
      - series: grpc_server_handled_total{grpc_service="nearwise.v1.NearwiseService",instance="good",grpc_code="Internal"}
        values: 0+0.5x30
      - series: grpc_server_handled_total{grpc_service="nearwise.v1.NearwiseService",instance="good",grpc_code="InvalidArgument"}
        values: 0+50x30
    alert_rule_test:
      - alertname: NearwiseErrors
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: bad, severity: critical}
            exp_annotations:
              summary: bad fails over 1% of calls. See its log.

  - interval: 1m
    input_series:
      - series: nearwise_query_first_hit_seconds_bucket{job="pods",instance="bad",le="0.25"}
        values: 0+95x30
      - series: nearwise_query_first_hit_seconds_bucket{job="pods",instance="good",le="0.25"}
        values: 0+100x30
      - series: nearwise_query_first_hit_seconds_bucket{job="pods",instance="bad",le="1"}
        values: 0+100x30
      - series: nearwise_query_first_hit_seconds_bucket{job="pods",instance="good",le="1"}
        values: 0+100x30
      - series: nearwise_query_first_hit_seconds_bucket{job="pods",instance="bad",le="+Inf"}
        values: 0+100x30
      - series: nearwise_query_first_hit_seconds_bucket{job="pods",instance="good",le="+Inf"}
        values: 0+100x30
    alert_rule_test:
      - alertname: NearwiseSlowSearches
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations:
              summary: 1 search in 100 on bad waits over 250 ms for its first hit.

  - interval: 1m
    input_series:
      - series: nearwise_refusals_total{job="pods",instance="bad",reason="overloaded"}
        values: 0+120x30
      - series: nearwise_refusals_total{job="pods",instance="good",reason="overloaded"}
        values: 0+30x30
    alert_rule_test:
      - alertname: NearwiseOverloaded
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: pods, reason: overloaded, instance: bad, severity: warning}
            exp_annotations:
              summary: bad is shedding load. Add workers or replicas.

  - interval: 1m
    input_series:
      - series: nearwise_replica_lag_seconds{job="pods",instance="bad"}
        values: 0+60x30
      - series: nearwise_replica_lag_seconds{job="pods",instance="good"}
        values: 0x19 70 0x9
    alert_rule_test:
      - alertname: NearwiseReplicaBehind
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: pods, instance: bad, severity: critical}
            exp_annotations:
              summary: bad cannot follow its store, and may serve old data.

  - interval: 1m
    input_series:
      - series: nearwise_refusals_total{job="pods",instance="bad",reason="store_full"}
        values: 0x17 1x12
      - series: nearwise_refusals_total{job="pods",instance="good",reason="store_full"}
        values: 0 1x29
    alert_rule_test:
      - alertname: NearwiseStoreFull
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: pods, reason: store_full, instance: bad, severity: critical}
            exp_annotations:
              summary: bad refuses writes because the store's disk is full.

  - interval: 1m
    input_series:
      - series: nearwise_store_failures_total{job="pods",instance="bad"}
        values: 0+1x30
      - series: nearwise_store_failures_total{job="pods",instance="good"}
        values: 0x17 1x12
    alert_rule_test:
      - alertname: NearwiseStoreFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: pods, instance: bad, severity: warning}
            exp_annotations:
              summary: bad keeps failing to reach its store or merge. See its log.

  - interval: 1m
    input_series:
      - series: nearwise_worker_restarts_total{job="pods",instance="bad"}
        values: 0+1x30
      - series: nearwise_worker_restarts_total{job="pods",instance="good"}
        values: 0x17 1x12
    alert_rule_test:
      - alertname: NearwiseWorkersDying
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: pods, instance: bad, severity: warning}
            exp_annotations:
              summary: Workers of bad keep dying. Check its memory limit.
