# For `promtool test rules`. In each case nothing fires at the first time, and only the named alert at the second.
rule_files:
  - alerts.yml

tests:
  - interval: 1m
    input_series:
      - {series: 'up{instance="a", job="other"}', values: '1x30'}
    promql_expr_test:
      - {expr: &firing 'group by (alertname) (ALERTS{alertstate="firing"})', eval_time: 4m, exp_samples: []}
      - {expr: *firing, eval_time: 6m, exp_samples: [{labels: '{alertname="ToolgateMissing"}', value: 1}]}

  - interval: 1m
    input_series:
      - &scraped {series: 'up{instance="a", job="toolgate"}', values: 1x40}
      - {series: 'up{instance="b", job="toolgate"}', values: '1 1 0 1 1 0x25'}
    promql_expr_test:
      - {expr: *firing, eval_time: 6m, exp_samples: []}
      - {expr: *firing, eval_time: 8m, exp_samples: [{labels: '{alertname="ToolgateDown"}', value: 1}]}

  - interval: 1m
    input_series:
      - *scraped
      - {series: 'toolgate_catalog_age_seconds{instance="a"}', values: '0.2 45 0.2 0.2 40+60x26'}
    promql_expr_test:
      - {expr: *firing, eval_time: 2m, exp_samples: []}
      - {expr: *firing, eval_time: 6m, exp_samples: [{labels: '{alertname="ToolgateCatalogStale"}', value: 1}]}

  - interval: 1m
    input_series:
      - *scraped
      - {series: 'toolgate_api_requests_total{instance="a", status="200"}', values: '0+100x30'}
      - {series: 'toolgate_api_requests_total{instance="a", status="404"}', values: '0+50x30'}
      - {series: 'toolgate_api_requests_total{instance="a", status="503"}', values: '0+5x14 90+20x15'}
    promql_expr_test:
      - {expr: *firing, eval_time: 14m, exp_samples: []}
      - {expr: *firing, eval_time: 25m, exp_samples: [{labels: '{alertname="ToolgateApiErrors"}', value: 1}]}

  - interval: 1m
    input_series:
      - *scraped
      - {series: 'toolgate_rate_limited_total{instance="a", limit="org_in_flight"}', values: '0+100x30'}
      - {series: 'toolgate_rate_limited_total{instance="a", limit="in_flight"}', values: '0 5x13 10+5x15'}
    promql_expr_test:
      - {expr: *firing, eval_time: 14m, exp_samples: []}
      - {expr: *firing, eval_time: 22m, exp_samples: [{labels: '{alertname="ToolgateOverloaded"}', value: 1}]}

  - interval: 1m
    input_series:
      - *scraped
      - {series: 'toolgate_calls_total{instance="a", outcome="ok"}', values: '0+60x40'}
      - {series: 'toolgate_calls_total{instance="a", outcome="timeout"}', values: '0+30x19 800+200x20'}
      - {series: 'toolgate_calls_total{instance="nearly-idle", outcome="timeout"}', values: '0+1x40'}
    promql_expr_test:
      - {expr: *firing, eval_time: 19m, exp_samples: []}
      - {expr: *firing, eval_time: 35m, exp_samples: [{labels: '{alertname="ToolgateEndpointsUnreachable"}', value: 1}]}

  - interval: 1m
    input_series:
      - *scraped
      - {series: 'toolgate_egress_blocked_total{instance="a", rule="loopback"}', values: '0+1x14 25+10x15'}
    promql_expr_test:
      - {expr: *firing, eval_time: 14m, exp_samples: []}
      - {expr: *firing, eval_time: 20m, exp_samples: [{labels: '{alertname="ToolgateEgressBlocked"}', value: 1}]}

  - interval: 1m
    input_series:
      - *scraped
      - {series: 'toolgate_queue_age_seconds{instance="a"}', values: '0+60x30'}
    promql_expr_test:
      - {expr: *firing, eval_time: 10m, exp_samples: []}
      - {expr: *firing, eval_time: 12m, exp_samples: [{labels: '{alertname="ToolgateQueueStalled"}', value: 1}]}

  - interval: 1m
    input_series:
      - *scraped
      - {series: 'toolgate_jobs_ended_total{instance="a", state="done"}', values: '0+9x30'}
      - {series: 'toolgate_jobs_ended_total{instance="a", state="dead"}', values: '0x9 1x20'}
    promql_expr_test:
      - {expr: *firing, eval_time: 9m, exp_samples: []}
      - {expr: *firing, eval_time: 11m, exp_samples: [{labels: '{alertname="ToolgateJobsDead"}', value: 1}]}

  - interval: 1m
    input_series:
      - *scraped
      - {series: 'toolgate_replay_evictions_total{instance="a", what="result"}', values: '0+9x30'}
      - {series: 'toolgate_replay_evictions_total{instance="a", what="id"}', values: '0x9 1x20'}
    promql_expr_test:
      - {expr: *firing, eval_time: 9m, exp_samples: []}
      - {expr: *firing, eval_time: 11m, exp_samples: [{labels: '{alertname="ToolgateReplayMemoryFull"}', value: 1}]}

  - interval: 1m
    input_series:
      - *scraped
      - {series: 'toolgate_call_log_dropped_total{instance="a", reason="sampled"}', values: '0+9x30'}
      - {series: 'toolgate_call_log_dropped_total{instance="a", reason="store"}', values: '0x9 1x20'}
    promql_expr_test:
      - {expr: *firing, eval_time: 9m, exp_samples: []}
      - {expr: *firing, eval_time: 11m, exp_samples: [{labels: '{alertname="ToolgateCallLogLost"}', value: 1}]}

  - interval: 1m
    input_series:
      - *scraped
      - {series: 'toolgate_mails_total{instance="a", result="sent"}', values: '0+1x30'}
      - {series: 'toolgate_mails_total{instance="a", result="failed"}', values: '0x9 1x20'}
    promql_expr_test:
      - {expr: *firing, eval_time: 9m, exp_samples: []}
      - {expr: *firing, eval_time: 11m, exp_samples: [{labels: '{alertname="ToolgateMailFailed"}', value: 1}]}

  - interval: 1m
    input_series:
      - *scraped
      - {series: 'toolgate_config_reloads_total{instance="a", result="ok"}', values: '0+1x30'}
      - {series: 'toolgate_config_reloads_total{instance="a", result="failed"}', values: '0x9 1x20'}
    promql_expr_test:
      - {expr: *firing, eval_time: 9m, exp_samples: []}
      - {expr: *firing, eval_time: 11m, exp_samples: [{labels: '{alertname="ToolgateReloadFailed"}', value: 1}]}

  - interval: 1m
    input_series:
      - *scraped
      - {series: 'process_max_fds{instance="a", job="toolgate"}', values: '1000x30'}
      - {series: 'process_open_fds{instance="a", job="toolgate"}', values: '700x9 900x20'}
    promql_expr_test:
      - {expr: *firing, eval_time: 14m, exp_samples: []}
      - {expr: *firing, eval_time: 16m, exp_samples: [{labels: '{alertname="ToolgateFilesRunningOut"}', value: 1}]}

  - interval: 1m
    input_series:
      - *scraped
      - {series: 'toolgate_proxy_failures_total{instance="a", reason="refused"}', values: '0+5x30'}
      - {series: 'toolgate_proxy_failures_total{instance="a", reason="credentials"}', values: '0x14 1+1x15'}
    promql_expr_test:
      - {expr: *firing, eval_time: 14m, exp_samples: []}
      - {expr: *firing, eval_time: 25m, exp_samples: [{labels: '{alertname="ToolgateProxyFailing"}', value: 1}]}
