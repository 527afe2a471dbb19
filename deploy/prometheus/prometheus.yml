global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: monitor
    # With http_token, the series by clip need it:
    # authorization: {credentials_file: /etc/prometheus/monitor-token}
    static_configs:
      - targets: ["127.0.0.1:9478"]
