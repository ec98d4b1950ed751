name: nearwise

services:
  nearwise:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    image: nearwise
    environment:
      NEARWISE_TOKENS: ${NEARWISE_TOKENS:?set it to write:TOKEN, with a long random TOKEN}
      # There is no TLS, so the port is published to this machine alone.
      NEARWISE_ALLOW_UNPROTECTED_NETWORK: "true"
    ports: ["127.0.0.1:50051:50051"]
    volumes: ["store:/var/lib/nearwise"]
    tmpfs: [/tmp]
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request; urllib.request.urlopen("http://127.0.0.1:9464/ready")
      interval: 10s
      start_period: 5m
    stop_grace_period: 20s
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?choose a password for Grafana's admin}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/nearwise.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    depends_on: [prometheus]
    restart: unless-stopped

volumes:
  store:
  prometheus:
  grafana:
