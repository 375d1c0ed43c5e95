# A Grafana dashboard. The chart turns it into JSON.
uid: learnpolicy
title: learnpolicy
schemaVersion: 39
time: {from: now-7d, to: now}
refresh: 5m
templating:
  list:
    - {name: datasource, label: Data source, type: datasource, query: prometheus}
    - name: namespace
      label: Namespace
      type: query
      datasource: &source {type: prometheus, uid: "${datasource}"}
      query: label_values({__name__=~"learnpolicy_legal_hold|learnpolicy_uncovered_workloads"}, workload_namespace)
      refresh: 2
      multi: true
      includeAll: true
      allValue: ".*" # Also matches a ClusterLearnErasure, which has no namespace.
      current: {text: All, value: $__all}
panels:
  - id: 1
    title: Controller
    description: 1 while it reconciles.
    type: stat
    gridPos: {x: 0, "y": 0, w: 4, h: 4}
    datasource: *source
    fieldConfig:
      defaults:
        unit: short
        thresholds: {mode: absolute, steps: [{color: red, value: null}, {color: green, value: 1}]}
    targets:
      - refId: A
        expr: max(learnpolicy_controller_ready) or vector(0)
        instant: true
  - id: 2
    title: Not ready
    description: Workloads whose Ready is False.
    type: stat
    gridPos: {x: 4, "y": 0, w: 4, h: 4}
    datasource: *source
    fieldConfig:
      defaults:
        unit: short
        thresholds: {mode: absolute, steps: [{color: green, value: null}, {color: red, value: 1}]}
    targets:
      - refId: A
        expr: sum(1 - learnpolicy_ready{workload_namespace=~"$namespace"})
        instant: true
  - id: 3
    title: Overdue
    description: Workloads that were not pruned in time.
    type: stat
    gridPos: {x: 8, "y": 0, w: 4, h: 4}
    datasource: *source
    fieldConfig:
      defaults:
        unit: short
        thresholds: {mode: absolute, steps: [{color: green, value: null}, {color: red, value: 1}]}
    targets:
      - refId: A
        expr: sum(learnpolicy_prune_overdue{workload_namespace=~"$namespace"})
        instant: true
  - id: 4
    title: Not covered
    description: Agents that no policy is enforced on.
    type: stat
    gridPos: {x: 12, "y": 0, w: 4, h: 4}
    datasource: *source
    fieldConfig:
      defaults:
        unit: short
        thresholds: {mode: absolute, steps: [{color: green, value: null}, {color: red, value: 1}]}
    targets:
      - refId: A
        expr: sum(learnpolicy_uncovered_workloads{workload_namespace=~"$namespace"}) or 0 * max(learnpolicy_controller_ready == 1)
        instant: true
  - id: 5
    title: Under a hold
    description: Workloads under a legal hold.
    type: stat
    gridPos: {x: 16, "y": 0, w: 4, h: 4}
    datasource: *source
    fieldConfig:
      defaults:
        unit: short
        thresholds: {mode: absolute, steps: [{color: text, value: null}]}
    targets:
      - refId: A
        expr: sum(learnpolicy_legal_hold{workload_namespace=~"$namespace"})
        instant: true
  - id: 6
    title: Next erasure deadline
    description: Time left for the erasures that are not Completed.
    type: stat
    gridPos: {x: 20, "y": 0, w: 4, h: 4}
    datasource: *source
    fieldConfig:
      defaults:
        unit: dtdurations
        thresholds: {mode: absolute, steps: [{color: red, value: null}, {color: green, value: 259200}]}
    targets:
      - refId: A
        expr: min(learnpolicy_erasure_deadline_timestamp_seconds{workload_namespace=~"$namespace"}) - time()
        instant: true
  - id: 7
    title: Erasures
    type: timeseries
    gridPos: {x: 0, "y": 4, w: 8, h: 8}
    datasource: *source
    fieldConfig: {defaults: {unit: short}}
    targets:
      - refId: A
        expr: sum by (kind, phase) (learnpolicy_erasures{workload_namespace=~"$namespace"})
        legendFormat: "{{kind}} {{phase}}"
  - id: 8
    title: Time to the earliest deadline
    type: timeseries
    gridPos: {x: 8, "y": 4, w: 8, h: 8}
    datasource: *source
    fieldConfig: {defaults: {unit: dtdurations}}
    targets:
      - refId: A
        expr: min by (kind, workload_namespace) (learnpolicy_erasure_deadline_timestamp_seconds{workload_namespace=~"$namespace"}) - time()
        legendFormat: "{{kind}} {{workload_namespace}}"
  - id: 9
    title: Workloads of unfinished cluster erasures
    type: timeseries
    gridPos: {x: 16, "y": 4, w: 8, h: 8}
    datasource: *source
    fieldConfig: {defaults: {unit: short}}
    targets:
      - refId: A
        expr: sum by (state) (learnpolicy_erasure_workloads)
        legendFormat: "{{state}}"
  - id: 10
    title: Age of the oldest entry, as a share of maxAgeDays
    type: timeseries
    gridPos: {x: 0, "y": 12, w: 8, h: 8}
    datasource: *source
    fieldConfig: {defaults: {unit: percentunit}}
    targets:
      - refId: A
        expr: topk(10, (time() - learnpolicy_oldest_entry_timestamp_seconds{workload_namespace=~"$namespace"}) / learnpolicy_max_age_seconds)
        legendFormat: "{{workload_namespace}}/{{workload}}"
  - id: 11
    title: Age of the oldest archived entry, as a share of purgeAfterDays
    type: timeseries
    gridPos: {x: 8, "y": 12, w: 8, h: 8}
    datasource: *source
    fieldConfig: {defaults: {unit: percentunit}}
    targets:
      - refId: A
        expr: topk(10, (time() - learnpolicy_oldest_archived_timestamp_seconds{workload_namespace=~"$namespace"}) / learnpolicy_purge_after_seconds)
        legendFormat: "{{workload_namespace}}/{{workload}}"
  - id: 12
    title: Time since the last successful prune
    type: timeseries
    gridPos: {x: 16, "y": 12, w: 8, h: 8}
    datasource: *source
    fieldConfig: {defaults: {unit: dtdurations}}
    targets:
      - refId: A
        expr: topk(10, time() - learnpolicy_last_success_timestamp_seconds{workload_namespace=~"$namespace"})
        legendFormat: "{{workload_namespace}}/{{workload}}"
  - id: 13
    title: Entries
    type: timeseries
    gridPos: {x: 0, "y": 20, w: 8, h: 8}
    datasource: *source
    fieldConfig: {defaults: {unit: short}}
    targets:
      - refId: A
        expr: sum(learnpolicy_entries{workload_namespace=~"$namespace"})
        legendFormat: "in stores"
      - refId: B
        expr: sum(learnpolicy_unshipped_entries{workload_namespace=~"$namespace"})
        legendFormat: "waiting to be shipped"
  - id: 14
    title: Evicted in the last hour
    type: timeseries
    gridPos: {x: 8, "y": 20, w: 8, h: 8}
    datasource: *source
    fieldConfig: {defaults: {unit: short}}
    targets:
      - refId: A
        expr: sum by (reason) (increase(learnpolicy_evictions_total{workload_namespace=~"$namespace"}[1h]))
        legendFormat: "{{reason}}"
  - id: 15
    title: Shipped and purged in the last hour
    type: timeseries
    gridPos: {x: 16, "y": 20, w: 8, h: 8}
    datasource: *source
    fieldConfig: {defaults: {unit: short}}
    targets:
      - refId: A
        expr: sum(increase(learnpolicy_shipped_total{workload_namespace=~"$namespace"}[1h]))
        legendFormat: "shipped"
      - refId: B
        expr: sum(increase(learnpolicy_purged_total{workload_namespace=~"$namespace"}[1h]))
        legendFormat: "purged"
      - refId: C
        expr: sum by (policy) (increase(learnpolicy_swept_total[1h]))
        legendFormat: "purged by the sweep of {{policy}}"
  - id: 16
    title: Flushes in the last hour
    type: timeseries
    gridPos: {x: 0, "y": 28, w: 8, h: 8}
    datasource: *source
    fieldConfig: {defaults: {unit: short}}
    targets:
      - refId: A
        expr: sum by (outcome) (increase(learnpolicy_flushes_total{workload_namespace=~"$namespace"}[1h]))
        legendFormat: "{{outcome}}"
  - id: 17
    title: Turns given up in the last hour
    type: timeseries
    gridPos: {x: 8, "y": 28, w: 8, h: 8}
    datasource: *source
    fieldConfig: {defaults: {unit: short}}
    targets:
      - refId: A
        expr: topk(10, sum by (workload_namespace, workload) (increase(learnpolicy_turns_given_up_total{workload_namespace=~"$namespace"}[1h])))
        legendFormat: "{{workload_namespace}}/{{workload}}"
  - id: 18
    title: Not covered
    type: timeseries
    gridPos: {x: 16, "y": 28, w: 8, h: 8}
    datasource: *source
    fieldConfig: {defaults: {unit: short}}
    targets:
      - refId: A
        expr: sum by (reason) (learnpolicy_uncovered_workloads{workload_namespace=~"$namespace"})
        legendFormat: "workloads: {{reason}}"
      - refId: B
        expr: sum by (policy) (learnpolicy_uncovered_pods)
        legendFormat: "pods that {{policy}} selects"
      - refId: C
        expr: sum(learnpolicy_uninjected_pods{workload_namespace=~"$namespace"})
        legendFormat: "pods without the library"
  - id: 19
    title: Messages waiting to be flushed, at the last prune
    type: timeseries
    gridPos: {x: 0, "y": 36, w: 12, h: 8}
    datasource: *source
    fieldConfig: {defaults: {unit: short}}
    targets:
      - refId: A
        expr: topk(10, learnpolicy_waiting_messages{workload_namespace=~"$namespace"})
        legendFormat: "{{workload_namespace}}/{{workload}}"
  - id: 20
    title: Age of the oldest waiting message, at the last prune
    type: timeseries
    gridPos: {x: 12, "y": 36, w: 12, h: 8}
    datasource: *source
    fieldConfig: {defaults: {unit: dtdurations}}
    targets:
      - refId: A
        expr: topk(10, learnpolicy_oldest_waiting_message_age_seconds{workload_namespace=~"$namespace"})
        legendFormat: "{{workload_namespace}}/{{workload}}"
  - id: 21
    title: Tokens used by flushes in the last hour
    type: timeseries
    gridPos: {x: 0, "y": 44, w: 12, h: 8}
    datasource: *source
    fieldConfig: {defaults: {unit: short}}
    targets:
      - refId: A
        expr: sum by (direction) (increase(learnpolicy_flush_tokens_total{workload_namespace=~"$namespace"}[1h]))
        legendFormat: "{{direction}}"
  - id: 22
    title: Facts refused in the last hour
    type: timeseries
    gridPos: {x: 12, "y": 44, w: 12, h: 8}
    datasource: *source
    fieldConfig: {defaults: {unit: short}}
    targets:
      - refId: A
        expr: sum by (reason) (increase(learnpolicy_facts_refused_total{workload_namespace=~"$namespace"}[1h]))
        legendFormat: "{{reason}}"
