# An example for a Prometheus on the Compose network, with alerts.yml beside this file.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  # Give each fleet a job of its own: the alert rules tell fleets apart by it.
  - job_name: sumeq
    authorization:
      credentials_file: /run/secrets/sumeq_metrics_token # from: sumeqctl caller add prometheus --role metrics
    # Docker's DNS has an address for each replica. On Kubernetes, name a headless Service.
    dns_sd_configs:
      - names: [worker]
        type: A
        port: 8080
        refresh_interval: 15s
