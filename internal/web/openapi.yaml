openapi: 3.0.3
info:
  title: sumeq
  version: "1"
  description: Enqueue Sume jobs and read their results. Repeating any call is safe.
security: [{token: []}]
paths:
  /v1/requests:
    get:
      operationId: list
      summary: List requests, oldest first
      description: A page looks at 1,000 records at most, so it can be short or empty. Go on until next_cursor is null.
      parameters:
        - {name: state, in: query, description: "One or more, with commas", schema: {type: string, example: "archived,failed"}}
        - {name: code, in: query, description: The error's code, schema: {type: string}}
        - {name: caller, in: query, schema: {type: string}}
        - {name: batch, in: query, schema: {type: string}}
        - {name: kind, in: query, schema: {type: string}}
        - {name: model, in: query, schema: {type: string}}
        - {name: priority, in: query, schema: {$ref: "#/components/schemas/Priority"}}
        - {name: label, in: query, description: NAME=VALUE. Repeat it for more, schema: {type: array, items: {type: string}}}
        - {name: since, in: query, description: "The state changed at or after: 2h, 7d or a time", schema: {type: string}}
        - {name: until, in: query, description: The state changed before, schema: {type: string}}
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/cursor"
      responses:
        "200":
          description: A page
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [requests, next_cursor]
                properties:
                  requests: {type: array, items: {$ref: "#/components/schemas/Record"}}
                  next_cursor: {type: string, nullable: true}
        "503": {$ref: "#/components/responses/Unavailable"}
        default: {$ref: "#/components/responses/Problem"}
    post:
      operationId: enqueue
      summary: Enqueue one request
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Request"}}}
      responses:
        "201": {description: Stored, content: {application/json: {schema: {$ref: "#/components/schemas/Record"}}}}
        "200": {description: Seen before, content: {application/json: {schema: {$ref: "#/components/schemas/Record"}}}}
        "408": {$ref: "#/components/responses/TooSlow"}
        "429": {$ref: "#/components/responses/OverShare"}
        "503": {$ref: "#/components/responses/Unavailable"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/requests/bulk:
    post:
      operationId: enqueueBulk
      summary: Enqueue up to 1,000 requests
      description: Each is stored or refused on its own. The bare array is accepted as a body too.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [requests]
              properties:
                requests: {type: array, maxItems: 1000, items: {$ref: "#/components/schemas/Request"}}
      responses:
        "200":
          description: One result for each request, in order
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [results]
                properties:
                  results:
                    type: array
                    items:
                      type: object
                      additionalProperties: false
                      required: [status]
                      properties:
                        status: {type: integer, description: The status that the request would have got alone}
                        record: {$ref: "#/components/schemas/Record"}
                        error: {$ref: "#/components/schemas/Problem"}
        "408": {$ref: "#/components/responses/TooSlow"}
        "503": {$ref: "#/components/responses/Unavailable"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/requests/{id}:
    get:
      operationId: get
      summary: Read a request's record
      parameters:
        - $ref: "#/components/parameters/id"
        - name: wait
          in: query
          description: Answer as soon as the request ends, or after this long. At most 10m.
          schema: {type: string, example: 30s}
      responses:
        "200": {$ref: "#/components/responses/Record"}
        "429": {$ref: "#/components/responses/TooManyWaits"}
        "503": {$ref: "#/components/responses/Unavailable"}
        default: {$ref: "#/components/responses/Problem"}
    put:
      operationId: replace
      summary: Give a request that has bought nothing another input
      description: >-
        Fields that the body leaves out stay as they are, and the caller and the batch cannot change.
        A request that had ended waits again. One that has a job, or may have one, gives 409.
      parameters: [{$ref: "#/components/parameters/id"}]
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, required: [input], description: The fields of a Request}}}
      responses:
        "200": {$ref: "#/components/responses/Record"}
        "429": {$ref: "#/components/responses/OverShare"}
        "503": {$ref: "#/components/responses/Unavailable"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/requests/{id}/input:
    get:
      operationId: input
      summary: Read a request's input as it was, or will be, sent
      description: One of over 64 KiB is freed once the request is completed, canceled or expired, and then gives 404.
      parameters: [{$ref: "#/components/parameters/id"}]
      responses:
        "200": {description: The input, content: {application/json: {schema: {type: object}}}}
        "503": {$ref: "#/components/responses/Unavailable"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/requests/{id}/redrive:
    post:
      operationId: redrive
      summary: Give an archived, failed or canceled request fresh tries
      description: The last two buy a new job. A completed or expired request gives 409.
      parameters: [{$ref: "#/components/parameters/id"}]
      responses:
        "200": {$ref: "#/components/responses/Record"}
        "429": {$ref: "#/components/responses/OverShare"}
        "503": {$ref: "#/components/responses/Unavailable"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/requests/{id}/cancel:
    post:
      operationId: cancel
      summary: Cancel a request
      description: One that was never sent ends at once. For any other, wait on the record.
      parameters: [{$ref: "#/components/parameters/id"}]
      responses:
        "200": {$ref: "#/components/responses/Record"}
        "503": {$ref: "#/components/responses/Unavailable"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/batches:
    get:
      operationId: listBatches
      summary: List batches, newest first
      parameters:
        - {name: caller, in: query, description: "Only this caller's batches, and its part of each", schema: {type: string}}
        - {name: state, in: query, schema: {$ref: "#/components/schemas/BatchState"}}
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/cursor"
      responses:
        "200":
          description: A page
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [batches, next_cursor]
                properties:
                  batches: {type: array, items: {$ref: "#/components/schemas/Batch"}}
                  next_cursor: {type: string, nullable: true}
        "503": {$ref: "#/components/responses/Unavailable"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/batches/{name}/pause:
    post:
      operationId: pauseBatch
      summary: Stop a batch's sends. Jobs that are paid for finish
      parameters: [{$ref: "#/components/parameters/name"}]
      responses:
        "200": {$ref: "#/components/responses/Batch"}
        "429": {$ref: "#/components/responses/OverShare"}
        "503": {$ref: "#/components/responses/Unavailable"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/batches/{name}/resume:
    post:
      operationId: resumeBatch
      summary: End a batch's pauses
      description: A caller's token ends only the pause that it has set. The answer's `stays` names those that are left.
      parameters: [{$ref: "#/components/parameters/name"}]
      responses:
        "200": {$ref: "#/components/responses/Batch"}
        "503": {$ref: "#/components/responses/Unavailable"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/batches/{name}/cancel:
    post:
      operationId: cancelBatch
      summary: Cancel all of a batch that waits, runs or is archived
      parameters: [{$ref: "#/components/parameters/name"}]
      responses:
        "200": {$ref: "#/components/responses/Batch"}
        "503": {$ref: "#/components/responses/Unavailable"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/batches/{name}/redrive:
    post:
      operationId: redriveBatch
      summary: Give a batch's archived requests fresh tries
      parameters: [{$ref: "#/components/parameters/name"}, {name: failed, in: query, description: Also buy its failed requests again, schema: {type: boolean}}]
      responses:
        "200": {$ref: "#/components/responses/Batch"}
        "429": {$ref: "#/components/responses/OverShare"}
        "503": {$ref: "#/components/responses/Unavailable"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/callers/{name}/pause:
    post:
      operationId: pauseCaller
      summary: Stop a caller's sends. It needs SUMEQ_ADMIN_TOKEN
      parameters: [{$ref: "#/components/parameters/name"}]
      responses:
        "204": {description: Done}
        "503": {$ref: "#/components/responses/Unavailable"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/callers/{name}/resume:
    post:
      operationId: resumeCaller
      summary: End a caller's pause. It needs SUMEQ_ADMIN_TOKEN
      parameters: [{$ref: "#/components/parameters/name"}]
      responses:
        "204": {description: Done}
        "503": {$ref: "#/components/responses/Unavailable"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/batches/{name}:
    get:
      operationId: batch
      summary: Read a batch's progress
      parameters: [{$ref: "#/components/parameters/name"}]
      responses:
        "200": {$ref: "#/components/responses/Batch"}
        "503": {$ref: "#/components/responses/Unavailable"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/batches/{name}/cap:
    put:
      operationId: capBatch
      summary: Limit what a batch may ever spend
      description: >-
        It changes one cap, and the answer's `stays` names the others, which bind too. The batch need not have a request
        yet. A caller's token changes only the team's own cap on its part, and gets 403 if it names another.
      parameters:
        - {$ref: "#/components/parameters/name"}
        - {name: caller, in: query, description: "Cap only this caller's part", schema: {type: string}}
        - name: owner
          in: query
          description: Whose cap to change. The default is team for a caller's token, and operator for any other
          schema: {type: string, enum: [operator, team]}
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [usd_cents]
              properties:
                usd_cents: {type: integer, minimum: 0, nullable: true, description: Null removes the cap}
      responses:
        "200": {$ref: "#/components/responses/Batch"}
        "429": {$ref: "#/components/responses/OverShare"}
        "503": {$ref: "#/components/responses/Unavailable"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/status:
    get:
      operationId: status
      summary: Read the fleet's limits, holds and backlog
      responses:
        "200": {description: The fleet, content: {application/json: {schema: {$ref: "#/components/schemas/Status"}}}}
        "503": {$ref: "#/components/responses/Unavailable"}
        default: {$ref: "#/components/responses/Problem"}
  /metrics:
    get:
      operationId: metrics
      summary: Prometheus metrics
      responses:
        "200": {description: The metrics}
        "503": {$ref: "#/components/responses/Unavailable"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/sume/webhook:
    post:
      operationId: sumeWebhook
      summary: Take one of Sume's signed webhooks, and poll its job now
      description: Only Sume calls this. It needs no token, since the signature is checked with SUME_WEBHOOK_SECRET.
      security: []
      responses:
        "204": {description: The delivery was taken.}
        default: {$ref: "#/components/responses/Problem"}
  /healthz:
    get:
      operationId: health
      summary: The process is alive
      security: []
      responses: {"200": {description: Alive}}
  /readyz:
    get:
      operationId: ready
      summary: Redis takes writes
      security: []
      responses:
        "200": {description: Ready}
        "503": {$ref: "#/components/responses/Unavailable"}
        default: {$ref: "#/components/responses/Problem"}
  /openapi.yaml:
    get:
      operationId: openapi
      summary: This document
      security: []
      responses: {"200": {description: The document}}
components:
  securitySchemes:
    token: {type: http, scheme: bearer, description: "A caller's token, SUMEQ_API_TOKEN or SUMEQ_ADMIN_TOKEN"}
  parameters:
    id: {name: id, in: path, required: true, description: "Percent-encoded, so / is %2F", schema: {type: string}}
    name: {name: name, in: path, required: true, description: Percent-encoded, schema: {type: string}}
    limit: {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
    cursor: {name: cursor, in: query, description: The last page's next_cursor, schema: {type: string}}
  headers:
    RetryAfter: {description: Seconds to wait before repeating the call, required: true, schema: {type: integer}}
  responses:
    Record:
      description: The record
      content: {application/json: {schema: {$ref: "#/components/schemas/Record"}}}
    Batch:
      description: The batch. A caller's token sees, and changes, only that caller's part of it
      content: {application/json: {schema: {$ref: "#/components/schemas/Batch"}}}
    TooSlow:
      description: The body stalled for 10 s, or came slower than 256 KiB a second. Nothing was stored.
      content: {application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}}
    TooManyWaits:
      description: The replica holds all the long polls that it can. Repeat the call, or read without wait.
      headers: {Retry-After: {$ref: "#/components/headers/RetryAfter"}}
      content: {application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}}
    OverShare:
      description: The caller has used its share of Redis's memory, or of the pauses. Repeat the call later.
      headers: {Retry-After: {$ref: "#/components/headers/RetryAfter"}}
      content: {application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}}
    Unavailable:
      description: The replica is busy, or Redis is unreachable or full. Repeat the call.
      headers: {Retry-After: {$ref: "#/components/headers/RetryAfter"}}
      content: {application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}}
    Problem:
      description: >-
        400 names the field, 401 and 403 lack a token or a right or come from another site, 404 is unknown, expired or
        another caller's, 409 is an id that has another kind, input or caller, or is in no state for the call, and 413 is too large. Any route answers 408 to a body that stalls.
      content: {application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}}
  schemas:
    Time: {type: string, format: date-time}
    Priority: {type: string, enum: [high, default, low]}
    BatchState: {type: string, enum: [paused, capped, running, needs_person, done]}
    Labels: {type: object, maxProperties: 32, additionalProperties: {type: string}}
    Counts: {type: object, additionalProperties: {type: integer}}
    Request:
      type: object
      additionalProperties: false
      required: [id, kind, input]
      properties:
        id: {type: string, description: "Your own name for the work, up to 200 bytes. One id buys at most one job."}
        kind: {type: string, description: "image, video or a name from SUMEQ_ROUTES"}
        input: {type: object, description: Sume's own request body}
        priority: {$ref: "#/components/schemas/Priority"}
        caller: {type: string, description: "The team or service that pays. A caller's token fixes it, and otherwise it defaults to default."}
        batch: {type: string}
        labels: {$ref: "#/components/schemas/Labels"}
        run_at: {$ref: "#/components/schemas/Time"}
        expires_at: {$ref: "#/components/schemas/Time"}
        callback_url: {type: string, description: Its origin must be in SUMEQ_CALLBACK_ALLOW}
    Record:
      type: object
      additionalProperties: false
      required: [id, kind, model, state, priority, caller, batch, labels, idempotency_key, job_id, attempts, artifacts, cost_usd_cents, error, created_at, updated_at]
      properties:
        id: {type: string}
        kind: {type: string}
        model: {type: string}
        state: {type: string, enum: [queued, submitted, completed, failed, canceled, expired, archived]}
        priority: {$ref: "#/components/schemas/Priority"}
        caller: {type: string}
        batch: {type: string}
        labels: {$ref: "#/components/schemas/Labels"}
        idempotency_key: {type: string}
        job_id: {type: string, description: Empty until Sume is known to have a job}
        attempts: {type: integer}
        artifacts:
          type: array
          items:
            type: object
            description: Sume's own object, with its type and url
            properties:
              stage: {type: string, description: "Sume's name for the step that made the file, where it gives one"}
              saved: {type: string, description: "Its key in SUMEQ_SAVE_URL, once it has been copied there"}
        save:
          type: object
          description: The copy to SUMEQ_SAVE_URL, while it is not done
          additionalProperties: false
          required: [state]
          properties:
            state: {type: string, enum: [pending, failed]}
            error: {type: string}
        result: {type: object, description: "The rest of a completed job's result, kept when the job ended oddly"}
        waiting: {type: string, description: "Why a queued request is not being sent. It starts with turn, run_at, sume_wait, lookup, hold, cap, paused or no_worker, and a colon"}
        cost_usd_cents: {type: integer, nullable: true, description: The captured amount; null until Sume calls it final}
        error:
          type: object
          nullable: true
          additionalProperties: false
          required: [action, status, code, message, request_id, outcome_unknown]
          properties:
            action: {type: string, enum: [retry, poll, fix, alert]}
            status: {type: integer}
            code: {type: string}
            message: {type: string}
            request_id: {type: string}
            outcome_unknown: {type: boolean, description: "A send went unanswered, so a job may exist"}
        cancel: {type: string, enum: [requested, done, too_late]}
        callback:
          type: object
          additionalProperties: false
          required: [state]
          properties:
            state: {type: string, enum: [pending, delivered, failed]}
            error: {type: string}
        created_at: {$ref: "#/components/schemas/Time"}
        run_at: {$ref: "#/components/schemas/Time"}
        expires_at: {$ref: "#/components/schemas/Time"}
        submitted_at: {$ref: "#/components/schemas/Time"}
        updated_at: {$ref: "#/components/schemas/Time"}
        ended_at: {$ref: "#/components/schemas/Time"}
    Batch:
      type: object
      additionalProperties: false
      required: [name, total, counts, spend_usd_cents, eta_seconds]
      properties:
        name: {type: string}
        state: {$ref: "#/components/schemas/BatchState"}
        total: {type: integer}
        flawed: {type: integer, description: "Completed requests that ended oddly, or whose artifacts could not be copied"}
        counts: {$ref: "#/components/schemas/Counts"}
        spend_usd_cents: {type: integer, description: "The final bills, those of expired records included"}
        spend_notes: {type: array, items: {type: string}, description: What that sum leaves out or rounds}
        cap:
          type: object
          nullable: true
          additionalProperties: false
          required: [usd_cents, used_usd_cents]
          properties:
            usd_cents: {type: integer}
            used_usd_cents: {type: integer, description: "Charged, and reserved for jobs in flight"}
        stays:
          type: array
          items: {type: string}
          description: After a change of a cap or a resume, a sentence for each other cap or pause that stays in force
        eta_seconds: {type: integer, nullable: true, description: At the batch's pace so far; null until a job has ended}
    Budget:
      type: object
      additionalProperties: false
      required: [used, limit, window_seconds, paused_seconds]
      properties:
        used: {type: number}
        limit: {type: number, nullable: true}
        window_seconds: {type: number}
        paused_seconds: {type: number}
    Day:
      type: object
      description: The money of this UTC day
      additionalProperties: false
      required: [charged_usd_cents, reserved_usd_cents, cap_usd_cents]
      properties:
        charged_usd_cents: {type: integer}
        reserved_usd_cents: {type: integer, description: The price of the jobs in flight}
        cap_usd_cents: {type: integer, nullable: true}
    Month:
      type: object
      description: The money of this UTC calendar month. The jobs in flight count against its cap too
      additionalProperties: false
      required: [charged_usd_cents, cap_usd_cents]
      properties:
        charged_usd_cents: {type: integer}
        cap_usd_cents: {type: integer, nullable: true}
    Status:
      type: object
      additionalProperties: false
      required: [states, backlog, archived, spend_usd_cents, slots, writes, reads, holds, callbacks, paused, replicas, redis_memory_share]
      properties:
        states: {$ref: "#/components/schemas/Counts"}
        backlog:
          type: object
          description: By priority
          additionalProperties:
            type: object
            additionalProperties: false
            properties: {count: {type: integer}, oldest_seconds: {type: number}}
        archived: {$ref: "#/components/schemas/Counts"}
        failed: {$ref: "#/components/schemas/Counts"}
        stalled: {type: boolean, description: "Requests wait, and nothing has moved for five minutes"}
        webhooks_arrive: {type: boolean, description: "Sume's webhooks are relied on, so polls are rare"}
        spend_usd_cents: {type: integer}
        balance_usd: {type: number, nullable: true, description: "The money left at Sume, if the key can read it"}
        today: {$ref: "#/components/schemas/Day"}
        month: {$ref: "#/components/schemas/Month"}
        callers:
          type: array
          description: The registered callers, and the default one
          items:
            type: object
            additionalProperties: false
            properties:
              name: {type: string}
              max_priority: {$ref: "#/components/schemas/Priority"}
              read_only: {type: boolean}
              callback_origins: {type: array, items: {type: string}, description: Those kept for this caller alone}
              tokens: {type: integer}
              backlog: {type: integer}
              today: {$ref: "#/components/schemas/Day"}
              month: {$ref: "#/components/schemas/Month"}
        slots:
          type: object
          additionalProperties: false
          properties:
            held: {type: integer}
            target: {type: number}
            reserved: {type: integer, description: Running slots that long jobs must leave to high priority}
            running_limit: {type: number, nullable: true}
            total_limit: {type: number, nullable: true}
            full_seconds: {type: number}
        writes: {$ref: "#/components/schemas/Budget"}
        reads: {$ref: "#/components/schemas/Budget"}
        holds:
          type: array
          items:
            type: object
            additionalProperties: false
            properties:
              reason: {type: string, enum: [key, funds, forbidden, outage, rejected, cap, restored]}
              scope: {type: string, description: "Empty for all work, else kind/ or kind/model"}
              caller: {type: string, description: Narrows the scope to one caller}
              batch: {type: string, description: Narrows the scope to one batch}
              replica: {type: string, description: A worker whose API key is held. Those with another key carry on}
              idle: {type: boolean, description: "No work waits behind it, so it needs nobody"}
              status: {type: integer}
              code: {type: string}
              request_id: {type: string}
              remedy: {type: string}
              since: {$ref: "#/components/schemas/Time"}
        waiting:
          type: object
          description: By priority, why its oldest request is not being sent
          additionalProperties: {type: string}
        callbacks:
          type: object
          additionalProperties: false
          properties: {waiting: {type: integer}, failed: {type: integer}}
        paused: {type: array, items: {type: string}}
        pauses:
          type: array
          description: The batches and callers that are paused
          items: {type: object, additionalProperties: false, properties: {caller: {type: string}, batch: {type: string}}}
        copies_waiting: {type: integer}
        replicas:
          type: array
          items:
            type: object
            additionalProperties: false
            properties: {host: {type: string}, pid: {type: integer}, started: {$ref: "#/components/schemas/Time"}}
        redis_memory_share: {type: number}
        redis_full: {type: boolean, description: Redis is too near its maxmemory to take new requests}
    Problem:
      type: object
      additionalProperties: false
      description: RFC 9457
      required: [type, title, status, detail]
      properties:
        type: {type: string}
        title: {type: string}
        status: {type: integer}
        detail: {type: string}
        field: {type: string, description: The part of the request that was refused}
