global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # The alerts and the dashboard select on this name.
  - job_name: toolgate
    static_configs:
      - targets: ["toolgate-a:9464", "toolgate-b:9464"]
