global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  # The alert NearwiseDown selects this job by name.
  # List every replica; one scrape covers all its workers.
  - job_name: nearwise
    static_configs:
      - targets: ["nearwise:9464"]
