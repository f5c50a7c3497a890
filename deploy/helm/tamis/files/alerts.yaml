# Prometheus alerting rules for Tamis. docs/observability.md says what to do about each.
groups:
  - name: tamis
    rules:
      - alert: TamisProcessDown
        expr: up == 0 and on (job, instance) last_over_time(tamis_memory_limit_bytes[1h])
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Tamis at {{ $labels.instance }} cannot be scraped"
      - alert: TamisNoServers
        expr: tamis_servers_healthy == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "The broker {{ $labels.instance }} reaches no server"
      - alert: TamisDataLoss
        expr: sum by (namespace, job) (increase(tamis_queries_total{outcome="data_loss"}[10m])) > 0
        labels:
          severity: critical
        annotations:
          summary: A file in the store is missing or damaged; the broker's log names it
      - alert: TamisQueriesFailing
        expr: >-
          sum by (namespace, job) (rate(tamis_queries_total{outcome=~"unavailable|internal"}[5m]))
          / sum by (namespace, job) (rate(tamis_queries_total[5m])) > 0.01
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $value | humanizePercentage }} of queries fail through no fault of the caller"
      - alert: TamisOverloaded
        expr: >-
          sum by (namespace, job) (rate(tamis_queries_total{outcome=~"overloaded|deadline"}[5m]))
          / sum by (namespace, job) (rate(tamis_queries_total[5m])) > 0.05
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of queries are refused or miss their deadline"
      - alert: TamisChangesFailing
        expr: >-
          sum by (namespace, job, kind)
          (rate(tamis_changes_total{outcome=~"unavailable|data_loss|internal"}[10m])) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Changes of kind {{ $labels.kind }} keep failing"
      - alert: TamisMemoryFull
        expr: avg_over_time(tamis_memory_used_bytes[10m]) / tamis_memory_limit_bytes > 0.8
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Queries hold {{ $value | humanizePercentage }} of the memory limit on {{ $labels.instance }}"
      - alert: TamisCacheTooSmall
        expr: rate(tamis_cache_evictions_total[15m]) > 0 and increase(tamis_cache_downloaded_bytes_total[15m]) > tamis_cache_limit_bytes
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} fetches more than its whole cache every 15 minutes"
