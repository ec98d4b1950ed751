apiVersion: 1
providers:
  - name: nearwise
    type: file
    options:
      path: /etc/grafana/dashboards
