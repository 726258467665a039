rule_files: [alerts.yml]
tests:
  - name: a busy, healthy fleet raises nothing
    interval: 1m
    input_series:
      - {series: 'sumeq_redis_up{job="prod"}', values: 1x60}
      - {series: 'sumeq_needs_person{job="prod",reason="key"}', values: 0x60}
      - {series: 'sumeq_needs_person{job="prod",reason="cap"}', values: 0x60}
      - {series: 'sumeq_needs_person{job="prod",reason="memory"}', values: 0x60}
      - {series: 'sumeq_needs_person{job="prod",reason="urgent"}', values: 0x60}
      - {series: 'sumeq_needs_person{job="prod",reason="stalled"}', values: 0x60}
      - {series: 'sumeq_needs_person{job="prod",reason="archived"}', values: 0x60}
      - {series: 'sumeq_needs_person{job="prod",reason="failed"}', values: 0x60}
      - {series: 'sumeq_needs_person{job="prod",reason="callback"}', values: 0x60}
      - {series: 'sumeq_answers_total{job="prod",call="submit",action="poll"}', values: 0+100x60}
      - {series: 'sumeq_answers_total{job="prod",call="submit",action="retry"}', values: 0+1x60}
      - {series: 'sumeq_callbacks_waiting{job="prod"}', values: 0+1x60}
    alert_rule_test:
      - {alertname: SumeqHold, eval_time: 40m}
      - {alertname: SumeqCap, eval_time: 40m}
      - {alertname: SumeqNoWorker, eval_time: 40m}
      - {alertname: SumeqRedisDown, eval_time: 40m}
      - {alertname: SumeqRedisMemory, eval_time: 40m}
      - {alertname: SumeqUrgentWorkWaits, eval_time: 40m}
      - {alertname: SumeqStalled, eval_time: 40m}
      - {alertname: SumeqArchived, eval_time: 40m}
      - {alertname: SumeqNeedsPerson, eval_time: 40m}
      - {alertname: SumeqRefusals, eval_time: 40m}
      - {alertname: SumeqCallbacksFailed, eval_time: 40m}
      - {alertname: SumeqCallbackBacklog, eval_time: 40m}

  - name: SumeqHold fires
    interval: 1m
    input_series:
      - {series: 'sumeq_needs_person{job="prod",reason="key",instance="a"}', values: 1x60}
      - {series: 'sumeq_needs_person{job="prod",reason="key",instance="b"}', values: 1x60}
    alert_rule_test:
      - alertname: SumeqHold
        eval_time: 40m
        exp_alerts:
          - exp_labels: {job: prod, severity: page, reason: key}
            exp_annotations:
              summary: "Sends are held: key"
              runbook: docs/runbook.md#sumeqhold

  - name: SumeqCap fires, and pages nobody
    interval: 1m
    input_series:
      - {series: 'sumeq_needs_person{job="prod",reason="cap"}', values: 1x60}
    alert_rule_test:
      - {alertname: SumeqHold, eval_time: 40m}
      - alertname: SumeqCap
        eval_time: 40m
        exp_alerts:
          - exp_labels: {job: prod, severity: ticket}
            exp_annotations:
              summary: "Requests wait at a spending cap"
              runbook: docs/runbook.md#sumeqcap

  - name: SumeqNoWorker fires
    interval: 1m
    input_series:
      - {series: 'sumeq_redis_up{job="prod"}', values: 1x5}
      - {series: 'sumeq_redis_up{job="staging"}', values: 1x60}
    alert_rule_test:
      - alertname: SumeqNoWorker
        eval_time: 40m
        exp_alerts:
          - exp_labels: {job: prod, severity: page}
            exp_annotations:
              summary: "No worker can be scraped"
              runbook: docs/runbook.md#sumeqnoworker

  - name: SumeqRedisDown fires
    interval: 1m
    input_series:
      - {series: 'sumeq_redis_up{job="prod"}', values: 0x60}
      - {series: 'sumeq_redis_up{job="staging"}', values: 1x60}
    alert_rule_test:
      - alertname: SumeqRedisDown
        eval_time: 40m
        exp_alerts:
          - exp_labels: {job: prod, severity: page}
            exp_annotations:
              summary: "No worker can read Redis"
              runbook: docs/runbook.md#sumeqredisdown

  - name: SumeqRedisMemory fires
    interval: 1m
    input_series:
      - {series: 'sumeq_needs_person{job="prod",reason="memory"}', values: 1x60}
    alert_rule_test:
      - alertname: SumeqRedisMemory
        eval_time: 40m
        exp_alerts:
          - exp_labels: {job: prod, severity: page}
            exp_annotations:
              summary: "Redis is over 60% full, and enqueues stop at 70%"
              runbook: docs/runbook.md#sumeqredismemory

  - name: SumeqUrgentWorkWaits fires
    interval: 1m
    input_series:
      - {series: 'sumeq_needs_person{job="prod",reason="urgent"}', values: 1x60}
    alert_rule_test:
      - alertname: SumeqUrgentWorkWaits
        eval_time: 40m
        exp_alerts:
          - exp_labels: {job: prod, severity: page}
            exp_annotations:
              summary: "A high request has waited for over ten minutes"
              runbook: docs/runbook.md#sumequrgentworkwaits

  - name: SumeqStalled fires
    interval: 1m
    input_series:
      - {series: 'sumeq_needs_person{job="prod",reason="stalled"}', values: 1x60}
      - {series: 'sumeq_needs_person{job="staging",reason="stalled"}', values: 0x60}
    alert_rule_test:
      - alertname: SumeqStalled
        eval_time: 40m
        exp_alerts:
          - exp_labels: {job: prod, severity: page}
            exp_annotations:
              summary: "Requests wait, with no job running and no hold"
              runbook: docs/runbook.md#sumeqstalled

  - name: SumeqArchived fires
    interval: 1m
    input_series:
      - {series: 'sumeq_needs_person{job="prod",reason="archived"}', values: 1x60}
    alert_rule_test:
      - alertname: SumeqArchived
        eval_time: 40m
        exp_alerts:
          - exp_labels: {job: prod, severity: ticket}
            exp_annotations:
              summary: "Archived requests need a person"
              runbook: docs/runbook.md#sumeqarchived

  - name: SumeqRefusals fires
    interval: 1m
    input_series:
      - {series: 'sumeq_answers_total{job="prod",call="submit",action="poll"}', values: 0+100x60}
      - {series: 'sumeq_answers_total{job="prod",call="submit",action="retry"}', values: 0+50x60}
    alert_rule_test:
      - alertname: SumeqRefusals
        eval_time: 40m
        exp_alerts:
          - exp_labels: {job: prod, severity: info}
            exp_annotations:
              summary: "Over 10% of submits must be retried"
              runbook: docs/runbook.md#sumeqrefusals

  - name: SumeqCallbacksFailed fires
    interval: 1m
    input_series:
      - {series: 'sumeq_needs_person{job="prod",reason="callback"}', values: 2x60}
    alert_rule_test:
      - alertname: SumeqCallbacksFailed
        eval_time: 40m
        exp_alerts:
          - exp_labels: {job: prod, severity: ticket}
            exp_annotations:
              summary: "Callbacks have been given up"
              runbook: docs/runbook.md#sumeqcallbacksfailed

  - name: SumeqNoWorker fires when no worker was ever scraped
    interval: 1m
    alert_rule_test:
      - alertname: SumeqNoWorker
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations:
              summary: "No worker can be scraped"
              runbook: docs/runbook.md#sumeqnoworker

  - name: SumeqCallbackBacklog fires for a backlog that grows, and not for one that drains
    interval: 1m
    input_series:
      - {series: 'sumeq_callbacks_waiting{job="prod"}', values: 0+50x60}
      - {series: 'sumeq_callbacks_waiting{job="staging"}', values: 9000-50x60}
    alert_rule_test:
      - alertname: SumeqCallbackBacklog
        eval_time: 40m
        exp_alerts:
          - exp_labels: {job: prod, severity: info}
            exp_annotations:
              summary: "Over 100 callbacks wait, and their number is not falling"
              runbook: docs/runbook.md#sumeqcallbackbacklog

  - name: SumeqNeedsPerson fires for a reason that has no rule of its own
    interval: 1m
    input_series:
      - {series: 'sumeq_needs_person{job="prod",reason="flawed"}', values: 2x60}
      - {series: 'sumeq_needs_person{job="prod",reason="archived"}', values: 1x60}
    alert_rule_test:
      - alertname: SumeqNeedsPerson
        eval_time: 40m
        exp_alerts:
          - exp_labels: {job: prod, severity: ticket, reason: flawed}
            exp_annotations:
              summary: "A person is needed: flawed"
              runbook: docs/runbook.md#sumeqneedsperson
