package tasks

import (
	"context"
	"sync"
	"time"

	"github.com/sumeq/sumeq/internal/base/when"
	"github.com/sumeq/sumeq/internal/store/queue"
)

// A receiver's callbacks share one queue, which is first come, first served. So a replica takes far more of them in
// hand than it delivers at once, and gives one caller's back before they can fill its hands. Another's is then
// taken as soon as it comes.
const (
	// deliveriesAtOnce is for one caller at one receiver.
	deliveriesAtOnce = 32
	// callbacksInHand is for one receiver. Callbacks that wait for their turn may take half, divided among the callers.
	callbacksInHand = 1024
	// turnPatience is how long a callback waits in hand. Another replica may have room for it sooner.
	turnPatience = 5 * time.Second
	// comebackGap spaces the callbacks that are given back, so that they never form a long line in the queue.
	comebackGap = 2 * time.Millisecond
)

// deliveries has the lanes that are in use, by queue and caller.
type deliveries struct {
	mu    sync.Mutex
	lanes map[string]map[string]*lane
}

// A lane is one caller's callbacks to one receiver.
type lane struct {
	// delivering has an element for each that is being delivered. inHand also counts those that wait.
	delivering chan struct{}
	inHand     int
	// lastComeback is when the last one that was given back is due again.
	lastComeback time.Time
}

// await waits for a callback's turn, which lasts until done is called. Its error gives the task back to asynq.
func (d *deliveries) await(ctx context.Context, queueName, caller string) (done func(), _ error) {
	l, mayWait := d.enter(queueName, caller)
	if mayWait {
		select {
		case l.delivering <- struct{}{}:
			return func() { <-l.delivering; d.leave(queueName, caller) }, nil
		case <-ctx.Done():
		case <-time.After(turnPatience):
		}
	}
	defer d.leave(queueName, caller)
	d.mu.Lock()
	defer d.mu.Unlock()
	l.lastComeback = when.Later(l.lastComeback, time.Now()).Add(comebackGap)
	wait := time.Until(l.lastComeback) + time.Second // asynq rounds the time down
	return nil, queue.Again{Wait: wait, Reason: "waiting for its caller's other callbacks to this receiver"}
}

func (d *deliveries) enter(queueName, caller string) (l *lane, mayWait bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.lanes == nil {
		d.lanes = map[string]map[string]*lane{}
	}
	if d.lanes[queueName] == nil {
		d.lanes[queueName] = map[string]*lane{}
	}
	lanes := d.lanes[queueName]
	if lanes[caller] == nil {
		lanes[caller] = &lane{delivering: make(chan struct{}, deliveriesAtOnce)}
	}
	l = lanes[caller]
	l.inHand++
	// Callers that came earlier may still hold larger parts, so the whole is checked too.
	all := 0
	for _, other := range lanes {
		all += other.inHand
	}
	return l, l.inHand <= deliveriesAtOnce || (l.inHand <= callbacksInHand/2/len(lanes) && all <= callbacksInHand*3/4)
}

func (d *deliveries) leave(queueName, caller string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	l := d.lanes[queueName][caller]
	if l.inHand--; l.inHand == 0 {
		delete(d.lanes[queueName], caller)
	}
}
