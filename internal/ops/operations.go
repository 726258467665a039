package ops

// To add an operation, write a method of Session and declare it here. Its route, its entry in the OpenAPI document
// and its call over HTTP follow from its types. Two tests then fail until it has been tried through both doors,
// and with every role.

// Requests, one by one.
var (
	Enqueue = declare(Session.enqueue, Operation{
		Name: "enqueue", Route: "POST /v1/requests", Needs: ChangeRequests, Load: Single,
		Summary: "Enqueue one request",
	})
	EnqueueMany = declare(Session.enqueueMany, Operation{
		Name: "enqueueBulk", Route: "POST /v1/requests/bulk", Needs: ChangeRequests, Load: Bulk,
		Summary: "Enqueue up to 1,000 requests",
		Detail:  "Each is stored or refused on its own. The bare array is accepted as a body too.",
	})
	Get = declare(Session.get, Operation{
		Name: "get", Route: "GET /v1/requests/{id}", Needs: ReadRequests,
		Summary: "Read a request's record",
	})
	Input = declare(Session.input, Operation{
		Name: "input", Route: "GET /v1/requests/{id}/input", Needs: ReadRequests, Load: Report,
		Summary: "Read a request's input as it was, or will be, sent",
		Detail:  "One of over 64 KiB is freed once the request is completed, canceled or expired, and then gives 404.",
	})
	Replace = declare(Session.replace, Operation{
		Name: "replace", Route: "PUT /v1/requests/{id}", Needs: ChangeRequests, Load: Single,
		Summary: "Give a request that has bought nothing another input",
		Detail: "Fields that the body leaves out stay as they are, and the caller and the batch cannot change. " +
			"A request that had ended waits again. One that has a job, or may have one, gives 409.",
	})
	Take = declare(Session.take, Operation{
		Name: "take", Route: "PUT /v1/requests/{id}/takes/{n}", Needs: ChangeRequests,
		Summary: "Enqueue another try of a request, as ID@n",
		Detail:  "Take 1 is the request itself. A take has the request's batch, and another seed if that has one. A repeat buys nothing.",
	})
	Cancel = declare(Session.cancel, Operation{
		Name: "cancel", Route: "POST /v1/requests/{id}/cancel", Needs: ChangeRequests,
		Summary: "Cancel a request",
		Detail:  "One that was never sent ends at once. For any other, wait on the record.",
	})
	Redrive = declare(Session.redrive, Operation{
		Name: "redrive", Route: "POST /v1/requests/{id}/redrive", Needs: ChangeRequests, Once: true,
		Summary: "Give an archived, failed or canceled request fresh tries",
		Detail:  "The last two buy a new job. A completed or expired request gives 409.",
	})
	Erase = declare(Session.erase, Operation{
		Name: "erase", Route: "DELETE /v1/requests/{id}", Needs: ChangeRequests,
		Summary: "Erase a request's input, labels, links, error text, saved copies and pending callbacks",
		Detail:  "One that has not ended is canceled. A bare record stays, so that the id buys nothing again.",
	})
)

// Many requests at once.
var (
	List = declare(Session.list, Operation{
		Name: "list", Route: "GET /v1/requests", Needs: ReadRequests, Load: Scan,
		Summary: "List requests, oldest first",
		Detail:  "A page looks at 1,000 records at most, so it can be short or empty. Go on until next_cursor is null.",
	})
	LookUp = declare(Session.lookUp, Operation{
		Name: "lookUp", Route: "POST /v1/lookups", Needs: ReadRequests, Load: Scan,
		Summary: "Read up to 1,000 requests by id",
	})
	Await = declare(Session.await, Operation{
		Name: "await", Route: "POST /v1/waits", Needs: ReadRequests,
		Summary: "Wait until one of up to 1,000 requests has ended",
		Detail:  "The answer has only those that have ended or cannot be read, and is empty when the time is up.",
	})
	Preview = declare(Session.preview, Operation{
		Name: "preview", Route: "POST /v1/changes/preview", Needs: ChangeRequests, Load: Scan, OnlyReads: true,
		Summary: "Say what a change to many requests would touch",
	})
	Apply = declare(Session.apply, Operation{
		Name: "apply", Route: "POST /v1/changes", Needs: ChangeRequests, Load: Scan,
		Summary: "Change many requests",
		Detail:  "Pass the preview's asked_at. Nothing newer is touched, and a repeat within a day reports the first outcome.",
	})
)

// Uploads.
var (
	Upload = declare(Session.upload, Operation{
		Name: "upload", Route: "POST /v1/files", Needs: ChangeRequests, Load: Streamed,
		Summary: "Upload a picture, a video or a sound",
		Detail: "The body is the file, of up to 2 GiB, with its Content-Length. Anyone who has Sume's link to it can read it, " +
			"and it cannot be deleted. The same bytes give the same reference, and are stored once.",
	})
	GetFile = declare(Session.file, Operation{
		Name: "file", Route: "GET /v1/files/{sha256}", Needs: ChangeRequests, OnlyReads: true,
		Summary: "Say whether this caller has uploaded a file",
	})
)

// The rows of a file.
var (
	Rules = declare(Session.enqueueRules, Operation{
		Name: "rules", Route: "GET /v1/rules", Needs: ReadRequests,
		Summary: "Read what this token may enqueue",
	})
	KnownRows = declare(Session.knownRows, Operation{
		Name: "knownRows", Route: "POST /v1/rows/known", Needs: ReadRequests, Load: Scan,
		Summary: "Say which of up to 5,000 ids are taken, and by what",
	})
	AlikeRows = declare(Session.alikeRows, Operation{
		Name: "alikeRows", Route: "POST /v1/rows/alike", Needs: ReadRequests, Load: Scan,
		Summary: "Find the stored rows that have one of up to 5,000 likenesses",
	})
	StoreRows = declare(Session.storeRows, Operation{
		Name: "storeRows", Route: "POST /v1/rows", Needs: ChangeRequests, Load: Bulk,
		Summary: "Enqueue or replace up to 10,000 rows",
		Detail:  "It is the bulk call for `enqueue --file`, and answers with no records.",
	})
	Estimate = declare(Session.estimate, Operation{
		Name: "estimate", Route: "POST /v1/estimates", Needs: ChangeRequests, Load: Single, OnlyReads: true,
		Summary: "Ask Sume for the price of an input",
		Detail:  "All tokens share 60 a minute.",
	})
)

// Batches. A team sees and changes only its own part of one.
var (
	ListBatches = declare(Session.listBatches, Operation{
		Name: "listBatches", Route: "GET /v1/batches", Needs: ReadMoney, Load: Report,
		Summary: "List batches, newest first",
	})
	GetBatch = declare(Session.batch, Operation{
		Name: "batch", Route: "GET /v1/batches/{name}", Needs: ReadMoney,
		Summary: "Read a batch's progress",
	})
	PauseBatch = declare(Session.pauseBatch, Operation{
		Name: "pauseBatch", Route: "POST /v1/batches/{name}/pause", Needs: ChangeRequests,
		Summary: "Stop a batch's sends. Jobs that are paid for finish",
	})
	ResumeBatch = declare(Session.resumeBatch, Operation{
		Name: "resumeBatch", Route: "POST /v1/batches/{name}/resume", Needs: ChangeRequests,
		Summary: "End a batch's pauses",
		Detail:  "A team ends only the pause that it has set. The answer's `stays` names those that are left.",
	})
	CancelBatch = declare(Session.cancelBatch, Operation{
		Name: "cancelBatch", Route: "POST /v1/batches/{name}/cancel", Needs: ChangeRequests, Load: Scan,
		Summary: "Cancel all of a batch that waits, runs or is archived",
	})
	RedriveBatch = declare(Session.redriveBatch, Operation{
		Name: "redriveBatch", Route: "POST /v1/batches/{name}/redrive", Needs: ChangeRequests, Load: Scan, Once: true,
		Summary: "Give a batch's archived requests fresh tries",
	})
	CapBatch = declare(Session.capBatch, Operation{
		Name: "capBatch", Route: "PUT /v1/batches/{name}/cap", Needs: ChangeRequests,
		Summary: "Limit what a batch may ever spend",
		Detail: "It changes one cap, and the answer's `stays` names the others, which bind too. The batch need not " +
			"have a request yet. A team changes only its own cap on its part, and gets 403 if it names another.",
	})
)

// Callers and money.
var (
	Me = declare(Session.me, Operation{
		Name: "me", Route: "GET /v1/me", Needs: AnyToken,
		Summary: "Read this token's name and rights, and what is left of its caller's caps",
	})
	Spend = declare(Session.spend, Operation{
		Name: "spend", Route: "GET /v1/spend", Needs: ReadMoney, Load: Scan,
		Summary: "Sum up what Sume has charged",
		Detail:  "A team gets its own. Ids and labels need the right to read requests.",
	})
	Audit = declare(Session.audit, Operation{
		Name: "audit", Route: "GET /v1/audit", Needs: ReadAudit, Load: Report,
		Summary: "List the changes to money and access, newest first",
	})
	ListCallers = declare(Session.listCallers, Operation{
		Name: "listCallers", Route: "GET /v1/callers", Needs: ReadMoney, Load: Report,
		Summary: "List the callers with their caps and spend. A team gets only itself",
	})
	AddCaller = declare(Session.addCaller, Operation{
		Name: "addCaller", Route: "POST /v1/callers/{name}", Needs: Operate, Once: true,
		Summary: "Register a caller, and make its token",
	})
	SetCaller = declare(Session.setCaller, Operation{
		Name: "setCaller", Route: "PATCH /v1/callers/{name}", Needs: Operate,
		Summary: "Change a caller's caps or rights",
	})
	RotateToken = declare(Session.rotateToken, Operation{
		Name: "rotateToken", Route: "POST /v1/callers/{name}/tokens", Needs: Operate, Once: true,
		Summary: "Make a new token for a caller",
	})
	RemoveCaller = declare(Session.removeCaller, Operation{
		Name: "removeCaller", Route: "DELETE /v1/callers/{name}", Needs: Operate, Once: true,
		Summary: "End a caller's tokens. Its caps stay, and its waiting requests go on",
	})
	PauseCaller = declare(Session.pauseCaller, Operation{
		Name: "pauseCaller", Route: "POST /v1/callers/{name}/pause", Needs: Operate,
		Summary: "Stop a caller's sends",
	})
	ResumeCaller = declare(Session.resumeCaller, Operation{
		Name: "resumeCaller", Route: "POST /v1/callers/{name}/resume", Needs: Operate,
		Summary: "End a caller's pause",
	})
)

// The fleet.
var (
	Status = declare(Session.status, Operation{
		Name: "status", Route: "GET /v1/status", Needs: ReadFleet, Load: Report,
		Summary: "Read the fleet's limits, holds and backlog",
	})
	Balance = declare(Session.balance, Operation{
		Name: "balance", Route: "GET /v1/balance", Needs: ReadFleet, Load: Report,
		Summary: "Read the money that is left at Sume",
	})
	LiftHolds = declare(Session.liftHolds, Operation{
		Name: "liftHolds", Route: "POST /v1/holds/lift", Needs: Operate, Load: Report, Once: true,
		Summary: "Lift the holds that wait for a person",
	})
)
