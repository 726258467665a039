# Every rule keeps the job label, so that two fleets in one Prometheus alert apart.
# A page or a ticket passes on a reason of sumeq_needs_person, so it agrees with the console and with sumeqctl status,
# or else says that this metric cannot be had. An info is a trend that needs nobody yet.
groups:
  - name: sumeq
    rules:
      - alert: SumeqHold
        expr: max by (job, reason) (sumeq_needs_person{reason=~"key|funds|forbidden|outage|rejected|restored"}) > 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "Sends are held: {{ $labels.reason }}"
          runbook: docs/runbook.md#sumeqhold
      - alert: SumeqCap
        expr: max by (job) (sumeq_needs_person{reason="cap"}) > 0
        for: 1m
        labels: {severity: ticket}
        annotations:
          summary: "Requests wait at a spending cap"
          runbook: docs/runbook.md#sumeqcap
      - alert: SumeqNoWorker
        # A fleet that was scraped within the last day is named by its job. After that, or if none ever was, no job is known.
        expr: (max by (job) (max_over_time(sumeq_redis_up[1d])) unless max by (job) (sumeq_redis_up)) or absent_over_time(sumeq_redis_up[1d])
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "No worker can be scraped"
          runbook: docs/runbook.md#sumeqnoworker
      - alert: SumeqRedisDown
        expr: max by (job) (sumeq_redis_up) == 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "No worker can read Redis"
          runbook: docs/runbook.md#sumeqredisdown
      - alert: SumeqRedisMemory
        expr: max by (job) (sumeq_needs_person{reason="memory"}) > 0
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "Redis is over 60% full, and enqueues stop at 70%"
          runbook: docs/runbook.md#sumeqredismemory
      - alert: SumeqUrgentWorkWaits
        expr: max by (job) (sumeq_needs_person{reason="urgent"}) > 0
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "A high request has waited for over ten minutes"
          runbook: docs/runbook.md#sumequrgentworkwaits
      - alert: SumeqStalled
        expr: max by (job) (sumeq_needs_person{reason="stalled"}) > 0
        for: 10m
        labels: {severity: page}
        annotations:
          summary: "Requests wait, with no job running and no hold"
          runbook: docs/runbook.md#sumeqstalled
      - alert: SumeqArchived
        expr: max by (job) (sumeq_needs_person{reason="archived"}) > 0
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "Archived requests need a person"
          runbook: docs/runbook.md#sumeqarchived
      - alert: SumeqNeedsPerson
        expr: max by (job, reason) (sumeq_needs_person{reason=~"failed|flawed|alert|no_worker"}) > 0
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "A person is needed: {{ $labels.reason }}"
          runbook: docs/runbook.md#sumeqneedsperson
      - alert: SumeqRefusals
        expr: sum by (job) (rate(sumeq_answers_total{call="submit",action="retry"}[10m])) / sum by (job) (rate(sumeq_answers_total{call="submit"}[10m])) > 0.1
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "Over 10% of submits must be retried"
          runbook: docs/runbook.md#sumeqrefusals
      - alert: SumeqCallbacksFailed
        expr: max by (job) (sumeq_needs_person{reason="callback"}) > 0
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "Callbacks have been given up"
          runbook: docs/runbook.md#sumeqcallbacksfailed
      - alert: SumeqCallbackBacklog
        expr: max by (job) (sumeq_callbacks_waiting) > 100 and max by (job) (sumeq_callbacks_waiting) >= max by (job) (sumeq_callbacks_waiting offset 10m)
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "Over 100 callbacks wait, and their number is not falling"
          runbook: docs/runbook.md#sumeqcallbackbacklog
