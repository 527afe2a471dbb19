# The monitor, Prometheus and Grafana on one Linux host. They share the host's network, which
# multicast and RTSP over UDP need, and each listens on loopback only.
name: monitor

x-service: &service
  network_mode: host
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  monitor:
    <<: *service
    build: {context: ../.., dockerfile: deploy/docker/Dockerfile}
    image: broadcast-monitor
    init: true
    stop_grace_period: 30s
    env_file:
      - {path: /etc/monitor/secrets, required: false}
    volumes:
      # The folder, as a mounted file does not follow an editor that saves by renaming.
      - /etc/monitor:/etc/monitor:ro
      - state:/var/lib/monitor
    # For a capture card, with the host's ids of the groups video and audio:
    # devices: [/dev/video0, /dev/snd]
    # group_add: ["44", "29"]
    healthcheck:
      test: [CMD, wget, -qO-, "http://127.0.0.1:9478/healthz"]
      start_period: 5m

  prometheus:
    <<: *service
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --web.listen-address=127.0.0.1:9090
    volumes:
      - ../prometheus:/etc/prometheus:ro
      - prometheus:/prometheus

  grafana:
    <<: *service
    image: grafana/grafana:12.1.0
    environment:
      GF_SERVER_HTTP_ADDR: 127.0.0.1
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?choose a password for Grafana}
    volumes:
      - ../grafana/provisioning:/etc/grafana/provisioning:ro
      - ../grafana/dashboards:/etc/grafana/monitor:ro
      - grafana:/var/lib/grafana

volumes:
  state:
  prometheus:
  grafana:
