groups:
  - name: learnpolicy
    rules:
      - alert: LearnPolicyControllerDown
        expr: absent(learnpolicy_controller_ready == 1)
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: The controller is not running, so nothing is pruned, shipped or purged.
      - alert: LearnPolicyReconcileErrors
        expr: increase(learnpolicy_reconcile_errors_total[5m]) > 0
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: The controller keeps failing to reconcile. See its log.
      - alert: LearnPolicyNotReady
        expr: learnpolicy_ready == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.workload_namespace }}/{{ $labels.workload }} is not Ready. Run learnpolicy status."
      - alert: LearnPolicyPodsUninjected
        expr: learnpolicy_uninjected_pods > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Pods of {{ $labels.workload_namespace }}/{{ $labels.workload }} run with no limits."
      - alert: LearnPolicyBacklog
        expr: learnpolicy_unshipped_entries > 0
        for: 3h
        labels: {severity: warning}
        annotations:
          summary: "The archive of {{ $labels.workload_namespace }}/{{ $labels.workload }} is not being shipped."
      - alert: LearnPolicyFlushFailing
        expr: >-
          sum by (workload_namespace, workload) (increase(learnpolicy_flushes_total{outcome=~"error|timeout"}[3h]))
          > 0.2 * sum by (workload_namespace, workload)
          (increase(learnpolicy_flushes_total{outcome=~"error|timeout|completed"}[3h]))
          or max by (workload_namespace, workload) (learnpolicy_flush_failing) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The flush of {{ $labels.workload_namespace }}/{{ $labels.workload }} is failing. Run learnpolicy status."
      - alert: LearnPolicyTurnsLost
        expr: increase(learnpolicy_turns_given_up_total[3h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Messages of {{ $labels.workload_namespace }}/{{ $labels.workload }} were given up, and will never be flushed."
      - alert: LearnPolicyFlushOverdue
        expr: learnpolicy_backlog_overdue == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Messages of {{ $labels.workload_namespace }}/{{ $labels.workload }} are not being flushed. Run learnpolicy status."
      - alert: LearnPolicyRetentionStale
        expr: learnpolicy_prune_overdue == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.workload_namespace }}/{{ $labels.workload }} was not pruned in time. Run learnpolicy status."
      - alert: LearnPolicyRetentionStale
        expr: learnpolicy_sweep_overdue == 1
        for: 5m
        labels: {severity: critical, step: sweep}
        annotations:
          summary: "ClusterLearnPolicy {{ $labels.policy }} has not swept its bucket in time. Run learnpolicy status -A."
      # Both allow for a daily prune. An archive is purged in whole days, which adds another.
      - alert: LearnPolicyDataPastLimit
        expr: time() - learnpolicy_oldest_entry_timestamp_seconds - learnpolicy_max_age_seconds > 2 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The last prune of {{ $labels.workload_namespace }}/{{ $labels.workload }} left entries that are now past maxAgeDays."
      - alert: LearnPolicyArchivePastLimit
        expr: >-
          time() - learnpolicy_oldest_archived_timestamp_seconds - learnpolicy_purge_after_seconds > 3 * 86400
          unless learnpolicy_legal_hold == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The archive of {{ $labels.workload_namespace }}/{{ $labels.workload }} has entries past purgeAfterDays."
      - alert: LearnErasureDeadlineNear
        expr: min by (kind, workload_namespace, phase) (learnpolicy_erasure_deadline_timestamp_seconds) - time() < 3 * 86400
        labels: {severity: critical}
        annotations:
          summary: "A {{ $labels.kind }} is {{ $labels.phase }}, and its deadline is within three days or past. Run kubectl get {{ $labels.kind }} -A."

      # A controller that is down has no series, so these remember the earliest times that it last reported.
      # Whatever is overdue already counts as due at time 0.
      # With nothing due they are infinite, which replaces the deadline of an erasure that has since completed.
      - record: learnpolicy:erasure_deadline_timestamp_seconds:min
        expr: >-
          min(learnpolicy_erasure_deadline_timestamp_seconds or vector(Inf))
          and on () learnpolicy_controller_ready == 1
      - record: learnpolicy:prune_due_timestamp_seconds:min
        expr: >-
          min(
            (learnpolicy_prune_overdue == 1 or learnpolicy_sweep_overdue == 1) * 0
            or learnpolicy_prune_owed_since_timestamp_seconds or learnpolicy_next_prune_timestamp_seconds or vector(Inf)
          )
          and on () learnpolicy_controller_ready == 1
      - alert: LearnErasureDeadlineNear
        expr: >-
          last_over_time(learnpolicy:erasure_deadline_timestamp_seconds:min[35d]) - time() < 3 * 86400
          unless on () learnpolicy_controller_ready == 1
        for: 5m
        labels: {severity: critical, controller: down}
        annotations:
          summary: The controller is down, and the deadline of an erasure is within three days or past.
      - alert: LearnPolicyRetentionStale
        expr: >-
          time() - last_over_time(learnpolicy:prune_due_timestamp_seconds:min[35d]) > 3600
          unless on () learnpolicy_controller_ready == 1
        for: 5m
        labels: {severity: critical, controller: down}
        annotations:
          summary: The controller is down, and a prune has been due for over an hour.
