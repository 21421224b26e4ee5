global:
  scrape_interval: 5s
  evaluation_interval: 15s
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: whowhere
    static_configs:
      - targets: ["gateway:7481", "tracker:7481", "detector:7481", "identity:7481"]
      # This one is down unless Compose runs with `--profile alerts`.
      - targets: ["alerts:7481"]
