package migrate

import (
	"context"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/redis/go-redis/v9"

	"github.com/sumeq/sumeq/internal/db"
	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/request"
)

// Format 1 had these keys. The present one still has the first four.
const (
	allIndex    = "sumeq:index:all"
	archivedKey = "sumeq:archived"
	spentKey    = "sumeq:spent"
	batchPrefix = "sumeq:batch:"
	slotsKey    = "sumeq:slots"
	duePrefix   = "sumeq:due:"
)

// oldRecord is a record's hash in format 1.
type oldRecord struct {
	Version string `redis:"v"`
	Doc     string `redis:"doc"`
	Rev     string `redis:"rev"`
	// Busy is when a worker took the record. It did not change Rev for that.
	Busy string `redis:"busy"`
}

// oldDoc has the flags that format 1 kept in place of a step.
type oldDoc struct {
	*store.Entry
	Lookup    bool `json:"lookup"`
	JobEnded  bool `json:"job_ended"`
	Costing   bool `json:"costing"`
	SlotsHeld int  `json:"slots_held"`
}

// convert stores in the present format those of the records that are in format 1. It leaves one that cannot be decoded.
func (m *Migration) convert(ctx context.Context, ids []string) error {
	for {
		imports, err := m.read(ctx, ids)
		if err != nil || len(imports) == 0 {
			return err
		}
		if err := m.CheckNoOldWorker(ctx); err != nil {
			return err
		}
		if err := m.store.Import(ctx, imports); err != nil && !db.IsUnexpected(err) {
			return err
		}
		ids = make([]string, len(imports)) // an old program may have changed some meanwhile
		for i, old := range imports {
			ids[i] = old.ID
		}
	}
}

func (m *Migration) read(ctx context.Context, ids []string) (imports []store.Import, _ error) {
	pipe := m.db.Redis.Pipeline()
	hashes, sizes := make([]*redis.SliceCmd, len(ids)), make([]*redis.IntCmd, len(ids))
	for i, id := range ids {
		hashes[i], sizes[i] = pipe.HMGet(ctx, store.RecordKey(id), "v", "doc", "rev", "busy"), pipe.HStrLen(ctx, store.RecordKey(id), "body")
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, db.Unavailable(err)
	}
	bodies := map[int]*redis.SliceCmd{}
	for i, id := range ids {
		var old oldRecord
		if hashes[i].Scan(&old) != nil || old.Version != "1" {
			continue
		}
		next, err := old.decode()
		if err != nil || next.ID != id {
			continue
		}
		if next.InputBytes = int(sizes[i].Val()); 0 < next.InputBytes && next.InputBytes <= store.SmallInputBytes {
			bodies[len(imports)] = pipe.HMGet(ctx, store.RecordKey(id), "body")
		}
		imports = append(imports, next)
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, db.Unavailable(err)
	}
	for i, body := range bodies {
		imports[i].SmallInput = []byte(db.Texts(body.Val())[0])
	}
	return imports, nil
}

func (old oldRecord) decode() (store.Import, error) {
	e := &store.Entry{}
	doc := oldDoc{Entry: e}
	if err := json.Unmarshal([]byte(old.Doc), &doc, jsontext.AllowDuplicateNames(true)); err != nil {
		return store.Import{}, err
	}
	e.Caller, e.Step = request.DefaultCaller, doc.step()
	if e.State == request.Queued {
		e.Arrival = max(e.UpdatedAt.UnixMicro(), e.RunAt.UnixMicro())
	}
	if e.Step == lifecycle.Send && old.Busy != "" { // a worker was sending it
		since := time.UnixMilli(db.Integer(old.Busy)).UTC()
		e.GrantedAt, e.SendingSince, e.SlotSince = since, since, since
	}
	return store.Import{Entry: *e, Rev: old.Rev, Undo: old.undo(e)}, nil
}

func (doc oldDoc) step() lifecycle.Step {
	switch {
	case doc.Costing:
		return lifecycle.ReadBill
	case doc.State == request.Submitted && doc.JobEnded:
		return lifecycle.ReadResult
	case doc.State == request.Submitted:
		return lifecycle.Poll
	case doc.State != request.Queued:
		return lifecycle.None
	case doc.Lookup:
		return lifecycle.LookUp
	}
	return lifecycle.Send
}

// undo deletes what only format 1 kept for a record, and takes it out of the counters that the import adds it to.
func (old oldRecord) undo(e *store.Entry) (w db.Writes) {
	w.Expect(store.RecordKey(e.ID), "busy", old.Busy)
	w.Add("HDEL", store.RecordKey(e.ID), "task", "scope", "busy")
	w.Add("SREM", slotsKey, e.ID)
	w.Add("ZREM", duePrefix+e.TaskQueue, e.TaskID)
	if e.State == request.Archived && e.Error != nil {
		w.Recount(archivedKey, e.Error.Code, "")
	}
	if cents := e.BilledCents(); cents > 0 {
		w.Add("INCRBY", spentKey, strconv.FormatInt(-cents, 10))
	}
	if e.Batch != "" {
		w.Recount(batchPrefix+e.Batch, string(e.State), "")
		w.Increase(batchPrefix+e.Batch, "cents", -e.BilledCents())
	}
	return w
}
