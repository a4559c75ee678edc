# Example Prometheus rules. They expect each replica's --metrics-port to be scraped under the job name "thawrec".
# The thresholds assume a lag of less than a second in normal operation; adjust them to your deployment.
groups:
  - name: thawrec
    rules:
      - alert: ThawrecNotServing
        expr: absent(thawrec_ready == 1)
        for: 2m
        labels: { severity: page }
        annotations:
          summary: No replica is writing lists. Readers still get the last ones written.

      - alert: ThawrecReplicaDown
        expr: up{job="thawrec"} == 0
        for: 2m
        labels: { severity: ticket }
        annotations:
          summary: "{{ $labels.instance }} is unreachable. If a startup check failed, its log has the remedy."

      - alert: ThawrecLoopStalled
        expr: thawrec_loop_age_seconds > 15
        for: 1m
        labels: { severity: page }
        annotations:
          summary: "The processing loop of {{ $labels.instance }} has stalled. A restart resumes from its checkpoint."

      - alert: ThawrecCutOff
        expr: thawrec_kafka_up == 0 or thawrec_redis_up == 0
        for: 1m
        labels: { severity: page }
        annotations:
          summary: "{{ $labels.instance }} cannot reach Kafka or Redis. It recovers automatically once they are available."

      - alert: ThawrecFallingBehind
        expr: thawrec_lag_records > 10000 and deriv(thawrec_lag_records[5m]) >= 0
        for: 10m
        labels: { severity: page }
        annotations:
          summary: "{{ $labels.instance }} has {{ $value | humanize }} unread records, and is not catching up."

      - alert: ThawrecListsSlow
        expr: thawrec_freshness_median_seconds > 5 and on (instance) rate(thawrec_events_total[5m]) > 0
        for: 10m
        labels: { severity: ticket }
        annotations:
          summary: "Lists follow their users' events by {{ $value | humanizeDuration }}. Another replica would share the ranking."

      - alert: ThawrecRedisFull
        expr: max_over_time(thawrec_problem{part="redis memory"}[2m]) == 1
        for: 3m
        labels: { severity: page }
        annotations:
          summary: Redis is at maxmemory, and rejects or evicts lists. Raise the limit, or use --publish cold.

      - alert: ThawrecListBacklog
        expr: thawrec_problem{part="backlog"} == 1
        for: 5m
        labels: { severity: page }
        annotations:
          summary: "The stale lists of {{ $labels.instance }} are not draining. 'thawrec status' has the details."

      - alert: ThawrecTitlesEvicted
        expr: thawrec_problem{part="titles"} == 1 or increase(thawrec_title_evictions_total[15m]) > 0
        labels: { severity: ticket }
        annotations:
          summary: Redis lost the item titles, which are written again. Check maxmemory and the eviction policy.

      - alert: ThawrecForeignKeys
        expr: thawrec_problem{part="foreign keys"} == 1
        for: 5m
        labels: { severity: ticket }
        annotations:
          summary: Another application's keys block some of this service's keys. 'thawrec status' names one.

      - alert: ThawrecOpenTransaction
        expr: thawrec_problem{part="transaction"} == 1
        for: 2m
        labels: { severity: page }
        annotations:
          summary: An open Kafka transaction blocks the events after it. 'thawrec status' names the partition.

      - alert: ThawrecSchemaRegistry
        expr: thawrec_problem{part="schema registry"} == 1
        for: 5m
        labels: { severity: page }
        annotations:
          summary: Events that need a schema registry are not being applied. 'thawrec status' names the cause.

      - alert: ThawrecErasuresNotApplied
        expr: thawrec_problem{part=~"topics|tombstones"} == 1
        for: 5m
        labels: { severity: page }
        annotations:
          summary: "{{ $labels.instance }} may be missing erasures or deletions. 'thawrec status' names the cause."

      - alert: ThawrecJobFailing
        expr: thawrec_problem{part=~"checkpoint|rebuild|study|compaction|group"} == 1
        for: 5m
        labels: { severity: page }
        annotations:
          summary: "{{ $labels.instance }} reports a problem with its {{ $labels.part }}. 'thawrec status' names the cause."

      - alert: ThawrecMemoryRunningOut
        expr: thawrec_problem{part="memory"} == 1
        for: 5m
        labels: { severity: page }
        annotations:
          summary: "{{ $labels.instance }} may run out of memory in its next job. Add memory, or shorten --retention-days."

      - alert: ThawrecCheckpointDamaged
        expr: thawrec_problem{part="recovery"} == 1
        labels: { severity: ticket }
        annotations:
          summary: "{{ $labels.instance }} found its newest checkpoint corrupt, and started from the previous one. Check its disk."

      - alert: ThawrecRejectingEvents
        expr: rate(thawrec_rejected_total[10m]) > 0.01 * rate(thawrec_events_total[10m])
        for: 10m
        labels: { severity: ticket }
        annotations:
          summary: More than 1 event in 100 is rejected. 'thawrec dead-letters' shows why.

      - alert: ThawrecDeadLettersLost
        expr: increase(thawrec_dead_letters_failed_total[15m]) > 0
        labels: { severity: ticket }
        annotations:
          summary: "{{ $labels.instance }} could not write some rejected events to the dead-letter topic."
