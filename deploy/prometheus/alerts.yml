groups:
  - name: monitor
    rules:
      - alert: MonitorDown
        expr: up{job="monitor"} == 0 or absent(up{job="monitor"})
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The monitor does not answer, so nothing is watched."

      - alert: MonitorChannelDown
        expr: monitor_channel_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.channel }} delivers nothing."

      - alert: MonitorChannelFault
        expr: monitor_channel_fault{state!="silent"} == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.channel }} is {{ $labels.state }}."

      - alert: MonitorLagging
        expr: monitor_lag_seconds > 5
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.channel }} is more than 5 s behind live."

      - alert: MonitorShedding
        expr: increase(monitor_shed_seconds_total[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "Air on {{ $labels.channel }} is dropped, as the machine cannot keep up."

      - alert: MonitorDecodeErrors
        expr: rate(monitor_decode_errors_total[5m]) > 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.channel }} arrives damaged."

      - alert: MonitorSourceFlapping
        expr: increase(monitor_reconnects_total[15m]) > 5 and monitor_channel_up == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.channel }} keeps dropping its connection."

      - alert: MonitorWorkerRestarting
        expr: increase(monitor_worker_restarts_total[15m]) > 2
        labels: {severity: warning}
        annotations:
          summary: "The process for {{ $labels.channel }} keeps dying."

      - alert: MonitorEventLogUnwritable
        expr: monitor_event_log_writable == 0
        labels: {severity: critical}
        annotations:
          summary: "Events are held, unpublished. /healthz has the cause."

      - alert: MonitorEditRefused
        expr: monitor_config_last_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The last edit of monitor.yaml was refused. `monitor check` says why."

      - alert: MonitorClipsUnusable
        expr: monitor_watchlist_unusable_clips > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Some clips are not looked for. `monitor check` says which."

      - alert: MonitorWatchlistEmpty
        expr: monitor_watchlist_clips == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "No clip is looked for."

      - alert: MonitorSoundDead
        expr: monitor_channel_fault{state="silent"} == 1
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.channel }} has no sound, so clips that need sound are not monitored."

      - alert: MonitorPlanShortfall
        expr: increase(monitor_shortfalls_total[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "A plan's window closed unfilled. The `shortfall` event names the row."

      - alert: MonitorPlanUnreadable
        expr: monitor_plan_errors > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Part of a plan is not checked. `monitor reconcile` says why."

      - alert: MonitorRetentionShortened
        expr: monitor_retention_pending_airings > 0
        labels: {severity: critical}
        annotations:
          summary: "A shortened retention will delete airings within a day. The log says which."
