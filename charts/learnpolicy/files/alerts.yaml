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
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Over a fifth of the flushes of {{ $labels.workload_namespace }}/{{ $labels.workload }} fail."
