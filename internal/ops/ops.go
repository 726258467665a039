// Package ops is the one door: all that people and services may ask of a fleet. The API, the console, the dashboard,
// the commands and the Go package parse, call an operation and print. Only this package checks rights.
//
// operations.go declares each operation once. Its route, its entry in the OpenAPI document and its call over HTTP
// all follow from that.
package ops

import (
	"context"
	"reflect"

	"github.com/redis/go-redis/v9"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/db"
	"github.com/sumeq/sumeq/internal/files/media"
	"github.com/sumeq/sumeq/internal/fleet"
	"github.com/sumeq/sumeq/internal/ledger"
	"github.com/sumeq/sumeq/internal/migrate"
	"github.com/sumeq/sumeq/internal/ops/status"
	"github.com/sumeq/sumeq/internal/store"
	"github.com/sumeq/sumeq/internal/sumeclient"
	"github.com/sumeq/sumeq/internal/validate"
	"github.com/sumeq/sumeq/request"
)

// A Service is the parts of one Redis, on which the operations work.
type Service struct {
	DB        *db.DB
	Ledger    *ledger.Ledger
	Fleet     *fleet.Fleet
	Store     *store.Store
	Migration *migrate.Migration

	// The rest may be set before the first call.

	// Settings are assumed while no worker is alive to give its own.
	Settings admission.Settings
	// Sume answers quotes and takes uploads, and SumeURL is its address.
	// SharesSume means that the dispatcher may use the same client.
	Sume       *sumeclient.Client
	SumeURL    string
	SharesSume bool
}

// New returns the service of a Redis. It checks new requests against rules until a worker has published its own.
func New(rdb redis.UniversalClient, rules validate.Rules) *Service {
	s := &Service{DB: db.New(rdb)}
	s.Ledger = ledger.New(s.DB)
	s.Fleet = fleet.New(s.DB, s.Ledger, rules)
	s.Store = store.New(s.DB, s.Ledger, s.Fleet)
	s.Migration = migrate.New(s.DB, s.Store)
	return s
}

// Close ends every wait. The Redis client stays open.
func (s *Service) Close() { s.Store.Close() }

// Status reads the fleet for the worker's own use, as in its metrics.
func (s *Service) Status(ctx context.Context) (status.Fleet, error) {
	return status.Reader{Store: s.Store, Fleet: s.Fleet, Ledger: s.Ledger, Settings: s.Settings}.Read(ctx)
}

// A Door runs operations for one principal. A Session does so in this process, and a remote.Door in a worker's.
type Door interface {
	// Run is for Op.Call. in and out point to the operation's types.
	Run(ctx context.Context, op *Operation, in, out any) error
	// Wait returns a request's record once it has ended.
	// If ctx ends first, it returns the last that it saw, with ctx's error.
	Wait(ctx context.Context, id string) (request.Record, error)
}

// A Session is a Service as one principal may use it.
type Session struct {
	*Service
	Who Principal
}

// As returns the door of a principal.
func (s *Service) As(who Principal) Session { return Session{s, who} }

// Run checks the principal's right, and runs the operation.
func (s Session) Run(ctx context.Context, op *Operation, in, out any) error {
	if err := s.Who.Check(op.Needs); err != nil {
		return err
	}
	return op.run(ctx, s, in, out)
}

// An Operation describes one thing that can be asked for.
type Operation struct {
	// Name is its id in the OpenAPI document, and Route its method and path.
	Name, Route     string
	Summary, Detail string
	Needs           Right
	Load            Load
	// OnlyReads is for one that needs the right to change something, and yet changes nothing.
	OnlyReads bool
	// Once means that a repeat may do or say something else than the first call. So it is not repeated if that
	// may have arrived.
	Once bool
	// In is a struct whose fields are tagged `path` or `query`, or are named Body. Out is the answer.
	In, Out reflect.Type

	run func(ctx context.Context, s Session, in, out any) error
}

// A Load is what an operation takes of a worker. Each has its own limit there, so that none can starve another.
type Load int

// The loads.
const (
	Light    Load = iota
	Single        // its body is one request
	Bulk          // its body or its answer is many requests
	Report        // it reads the whole fleet, or a large input
	Scan          // it reads many records
	Download      // it sends a file as that is made
	Streamed      // its body is a file, which passes through
)

// Changes reports whether the operation can change anything.
func (op *Operation) Changes() bool {
	return (op.Needs == ChangeRequests || op.Needs == Operate) && !op.OnlyReads
}

// MaxBody bounds the body of a call over HTTP.
func (op *Operation) MaxBody() int64 {
	switch op.Load {
	case Streamed:
		return media.MaxBytes
	case Bulk:
		return MaxBulkBytes
	case Single, Scan:
		return validate.MaxRequestBytes
	default:
		return 1 << 20
	}
}

// An Op is an Operation with its types.
type Op[In, Out any] struct{ *Operation }

// Call runs the operation through a door.
func (op Op[In, Out]) Call(ctx context.Context, door Door, in In) (out Out, err error) {
	err = door.Run(ctx, op.Operation, &in, &out)
	return out, err
}

// A Counted answer has an item for each thing in its input. One that has come over HTTP is checked for that.
type Counted interface{ Answers(in any) bool }

// Nothing is the input or the answer of an operation that has none.
type Nothing struct{}

var declared []*Operation

// All lists the operations.
func All() []*Operation { return declared }

func declare[In, Out any](run func(Session, context.Context, In) (Out, error), op Operation) Op[In, Out] {
	op.In, op.Out = reflect.TypeFor[In](), reflect.TypeFor[Out]()
	op.run = func(ctx context.Context, s Session, in, out any) (err error) {
		*out.(*Out), err = run(s, ctx, *in.(*In))
		return err
	}
	declared = append(declared, &op)
	return Op[In, Out]{&op}
}
