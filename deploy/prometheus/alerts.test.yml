# promtool test rules alerts.test.yml
# Each fault lasts ten minutes. Its alert must fire, and then clear.
rule_files: [alerts.yml]

tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="monitor"}', values: 0x10 1x50}
    alert_rule_test:
      - alertname: MonitorDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: monitor, severity: critical}
            exp_annotations: {summary: "The monitor does not answer, so nothing is watched."}
      - {alertname: MonitorDown, eval_time: 40m}

  - interval: 1m
    input_series:
      - {series: 'monitor_channel_up{channel="news"}', values: 0x10 1x50}
    alert_rule_test:
      - alertname: MonitorChannelDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {channel: news, severity: critical}
            exp_annotations: {summary: "news delivers nothing."}
      - {alertname: MonitorChannelDown, eval_time: 40m}

  - interval: 1m
    input_series:
      - {series: 'monitor_channel_fault{channel="news",state="black"}', values: 1x10 0x50}
    alert_rule_test:
      - alertname: MonitorChannelFault
        eval_time: 10m
        exp_alerts:
          - exp_labels: {channel: news, state: black, severity: warning}
            exp_annotations: {summary: "news is black."}
      - {alertname: MonitorChannelFault, eval_time: 40m}

  - interval: 1m
    input_series:
      - {series: 'monitor_lag_seconds{channel="news"}', values: 9x10 0x50}
    alert_rule_test:
      - alertname: MonitorLagging
        eval_time: 10m
        exp_alerts:
          - exp_labels: {channel: news, severity: warning}
            exp_annotations: {summary: "news is more than 5 s behind live."}
      - {alertname: MonitorLagging, eval_time: 40m}

  - interval: 1m
    input_series:
      - {series: 'monitor_shed_seconds_total{channel="news"}', values: 0+5x10 50x50}
    alert_rule_test:
      - alertname: MonitorShedding
        eval_time: 10m
        exp_alerts:
          - exp_labels: {channel: news, severity: critical}
            exp_annotations: {summary: "Air on news is dropped, as the machine cannot keep up."}
      - {alertname: MonitorShedding, eval_time: 40m}

  - interval: 1m
    input_series:
      - {series: 'monitor_decode_errors_total{channel="news"}', values: 0+120x10 1200x50}
    alert_rule_test:
      - alertname: MonitorDecodeErrors
        eval_time: 10m
        exp_alerts:
          - exp_labels: {channel: news, severity: warning}
            exp_annotations: {summary: "news arrives damaged."}
      - {alertname: MonitorDecodeErrors, eval_time: 40m}

  - interval: 1m
    input_series:
      - {series: 'monitor_reconnects_total{channel="news"}', values: 0+1x10 10x50}
      - {series: 'monitor_channel_up{channel="news"}', values: 1x60}
    alert_rule_test:
      - alertname: MonitorSourceFlapping
        eval_time: 10m
        exp_alerts:
          - exp_labels: {channel: news, severity: warning}
            exp_annotations: {summary: "news keeps dropping its connection."}
      - {alertname: MonitorSourceFlapping, eval_time: 40m}

  - interval: 1m
    input_series:
      - {series: 'monitor_worker_restarts_total{channel="news"}', values: 0+1x10 10x50}
    alert_rule_test:
      - alertname: MonitorWorkerRestarting
        eval_time: 10m
        exp_alerts:
          - exp_labels: {channel: news, severity: warning}
            exp_annotations: {summary: "The process for news keeps dying."}
      - {alertname: MonitorWorkerRestarting, eval_time: 40m}

  - interval: 1m
    input_series:
      - {series: 'monitor_event_log_writable', values: 0x10 1x50}
    alert_rule_test:
      - alertname: MonitorEventLogUnwritable
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "Events are held, unpublished. /healthz has the cause."}
      - {alertname: MonitorEventLogUnwritable, eval_time: 40m}

  - interval: 1m
    input_series:
      - {series: 'monitor_config_last_reload_successful', values: 0x10 1x50}
    alert_rule_test:
      - alertname: MonitorEditRefused
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "The last edit of monitor.yaml was refused. `monitor check` says why."}
      - {alertname: MonitorEditRefused, eval_time: 40m}

  - interval: 1m
    input_series:
      - {series: 'monitor_watchlist_unusable_clips', values: 2x10 0x50}
    alert_rule_test:
      - alertname: MonitorClipsUnusable
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Some clips are not looked for. `monitor check` says which."}
      - {alertname: MonitorClipsUnusable, eval_time: 40m}

  - interval: 1m
    input_series:
      - {series: 'monitor_watchlist_clips', values: 0x10 4x50}
    alert_rule_test:
      - alertname: MonitorWatchlistEmpty
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "No clip is looked for."}
      - {alertname: MonitorWatchlistEmpty, eval_time: 40m}

  - interval: 1m
    input_series:
      - {series: 'monitor_channel_fault{channel="news",state="silent"}', values: 1x10 0x50}
    alert_rule_test:
      - alertname: MonitorSoundDead
        eval_time: 10m
        exp_alerts:
          - exp_labels: {channel: news, state: silent, severity: critical}
            exp_annotations: {summary: "news has no sound, so clips that need sound are not monitored."}
      - {alertname: MonitorSoundDead, eval_time: 40m}

  - interval: 1m
    input_series:
      - {series: 'monitor_shortfalls_total', values: 0+1x10 10x50}
    alert_rule_test:
      - alertname: MonitorPlanShortfall
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "A plan's window closed unfilled. The `shortfall` event names the row."}
      - {alertname: MonitorPlanShortfall, eval_time: 40m}

  - interval: 1m
    input_series:
      - {series: 'monitor_plan_errors', values: 1x10 0x50}
    alert_rule_test:
      - alertname: MonitorPlanUnreadable
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Part of a plan is not checked. `monitor reconcile` says why."}
      - {alertname: MonitorPlanUnreadable, eval_time: 40m}

  - interval: 1m
    input_series:
      - {series: 'monitor_retention_pending_airings', values: 1x10 0x50}
    alert_rule_test:
      - alertname: MonitorRetentionShortened
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "A shortened retention will delete airings within a day. The log says which."}
      - {alertname: MonitorRetentionShortened, eval_time: 40m}
