package fleet

import (
	"context"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/db"
)

// heartbeatsKey holds each replica's last Heartbeat, by its name. asynq has such a
// list too, but it is not written while Redis is full.
const heartbeatsKey = "sumeq:heartbeats"

// listedFor is how long after its last heartbeat a replica counts as alive.
const listedFor = 10 * time.Second

// A Heartbeat is what a replica tells the fleet about itself, once a second.
type Heartbeat struct {
	// Name is unique to this run of the replica.
	Name    string    `json:"name"`
	Host    string    `json:"host"`
	PID     int       `json:"pid"`
	Started time.Time `json:"started"`
	At      time.Time `json:"at"`
	admission.Replica
	CallbackOrigins []string           `json:"callback_origins"`
	Settings        admission.Settings `json:"settings"`
	// Draining means that it is shutting down, and takes no new work.
	Draining bool `json:"draining"`
	// Tasks are the ids of the tasks that it has been running for a while.
	Tasks []string `json:"tasks"`
}

// Beat stores a heartbeat, with the present time.
func (f *Fleet) Beat(ctx context.Context, h Heartbeat) error {
	h.At = f.db.Now()
	var w db.Writes
	w.Add("HSET", heartbeatsKey, h.Name, string(db.JSON(h)))
	return f.db.Write(ctx, w)
}

// Leave shows a replica as gone.
func (f *Fleet) Leave(ctx context.Context, name string) error {
	return db.Unavailable(f.db.Redis.HDel(ctx, heartbeatsKey, name).Err())
}

// ForgetReplicas deletes the heartbeats of replicas that died without leaving.
func (f *Fleet) ForgetReplicas(ctx context.Context) error {
	texts, err := f.db.Redis.HVals(ctx, heartbeatsKey).Result()
	for _, h := range decodeHeartbeats(texts) {
		if f.db.Now().Sub(h.At) > listedFor && err == nil {
			err = f.db.Redis.HDel(ctx, heartbeatsKey, h.Name).Err()
		}
	}
	return db.Unavailable(err)
}

func decodeHeartbeats(texts []string) (beats []Heartbeat) {
	for _, text := range texts {
		var h Heartbeat
		if json.Unmarshal([]byte(text), &h) == nil {
			beats = append(beats, h)
		}
	}
	slices.SortFunc(beats, func(a, b Heartbeat) int { return a.Started.Compare(b.Started) })
	return beats
}
