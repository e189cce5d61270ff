groups:
  - name: toolgate
    rules:
      - alert: ToolgateMissing
        expr: absent(up{job="toolgate"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Prometheus has no target in the job toolgate.

      - alert: ToolgateDown
        expr: up{job="toolgate"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The replica does not answer scrapes.

      - alert: ToolgateCatalogStale
        expr: toolgate_catalog_age_seconds > 30
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The replica cannot read its store. Writes fail, and it does not learn of revoked keys.

      - alert: ToolgateApiErrors
        expr: |
          sum by (instance) (rate(toolgate_api_requests_total{status=~"5.."}[5m]))
            / sum by (instance) (rate(toolgate_api_requests_total[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Over 5% of API requests get a 5xx.

      - alert: ToolgateOverloaded
        expr: rate(toolgate_rate_limited_total{limit=~"in_flight|buffered_bytes"}[2m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The replica keeps refusing calls. Add replicas, or raise the limit in the label.

      - alert: ToolgateEndpointsUnreachable
        expr: |
          sum by (instance) (rate(toolgate_calls_total{outcome=~"timeout|unreachable|tls_error|circuit_open"}[5m]))
            / (sum by (instance) (rate(toolgate_calls_total[5m])) > 0.1) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Most calls get no answer. Check the replica's DNS, route out and CA roots.

      - alert: ToolgateProxyFailing
        expr: sum by (instance, reason) (rate(toolgate_proxy_failures_total{reason!="refused"}[2m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Connections keep failing at egress.proxy. No tool's owner is told of these.

      - alert: ToolgateEgressBlocked
        expr: sum by (rule) (increase(toolgate_egress_blocked_total[10m])) > 20
        labels: {severity: warning}
        annotations:
          summary: The guard is stopping many requests. The audit log shows whose.

      - alert: ToolgateQueueStalled
        expr: max(toolgate_queue_age_seconds) > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A background call is over five minutes late. Check background.concurrency and org_concurrency.

      - alert: ToolgateJobsDead
        expr: sum(increase(toolgate_jobs_ended_total{state="dead"}[15m])) > 0
        labels: {severity: info}
        annotations:
          summary: Background calls were given up.

      - alert: ToolgateReplayMemoryFull
        expr: increase(toolgate_replay_evictions_total{what="id"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Call ids are forgotten early, so a repeat may be sent again. Raise limits.replay_max_bytes.

      - alert: ToolgateCallLogLost
        expr: increase(toolgate_call_log_dropped_total{reason="store"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Rows of the call log were lost because the store failed.

      - alert: ToolgateMailFailed
        expr: increase(toolgate_mails_total{result="failed"}[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: A mail about a failing tool was not sent. Check mail.smtp_url.

      - alert: ToolgateReloadFailed
        expr: increase(toolgate_config_reloads_total{result="failed"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A reload was refused, so the old policy and certificates still apply. The log says why.

      - alert: ToolgateFilesRunningOut
        expr: process_open_fds{job="toolgate"} / process_max_fds{job="toolgate"} > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The replica has used over 80% of its limit on open files.
