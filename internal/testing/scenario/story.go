package scenario

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/sumetest"
)

// A Story is all that happens to a fleet in one run. Its times are from Start.
type Story struct {
	Scenario
	Start    time.Time
	Settings admission.Settings
	// Models are by name. One that is not listed costs 4 cents, and says so.
	Models map[string]Model
	// SlowHints has Sume ask for rarer polls as a job grows older.
	SlowHints bool
	// FailShare of the jobs fail.
	FailShare float64
	Spells    []Spell
	// Broke is when the balance is empty.
	Broke Span
	Acts  []Act
	// Calm is when the last act and the last passing fault are over.
	Calm time.Duration
	// Broken, if set, is the work that stays broken for good.
	Broken *Breakage
}

// A Span is a stretch of a story. The zero Span is none.
type Span struct{ From, Until time.Duration }

func (s Span) has(at time.Duration) bool { return s.From <= at && at < s.Until }

// A Part is the requests that match all of its fields that are set.
type Part struct{ Caller, Work, Model string }

func (p Part) has(in *input) bool {
	return p == Part{} || (in != nil && Part{cmp.Or(p.Caller, in.Caller), cmp.Or(p.Work, in.work.Name), cmp.Or(p.Model, in.Model)} ==
		Part{in.Caller, in.work.Name, in.Model})
}

// A Spell is a time in which Sume answers some calls with a fault.
type Spell struct {
	Calls []sumetest.Op
	Part  Part
	Fault sumetest.Fault
	// Share is the part of those calls that meet it. 0 means all.
	Share       float64
	From, Until time.Duration
}

func (s *Spell) touches(op sumetest.Op, in *input, at time.Duration) bool {
	return Span{s.From, s.Until}.has(at) && slices.Contains(s.Calls, op) && s.Part.has(in)
}

// A Breakage is a fault that never ends. If Sume refuses calls for it, the story's last spell does that.
type Breakage struct {
	Part Part
	How  Trouble
}

// A Trouble is a way of being broken.
type Trouble string

// The troubles.
const (
	Refused    Trouble = "Sume refuses it"
	NeverStart Trouble = "its jobs never start"
	AllFail    Trouble = "its jobs all fail"
	// ManyPrices is no fault of Sume's: each request needs an estimate of its own.
	ManyPrices Trouble = "each request has its own price"
)

func (s *Story) isBroken(in *input) bool { return s.Broken != nil && s.Broken.Part.has(in) }

// healed returns the same story with its broken part healthy.
func (s Story) healed() Story {
	switch s.Broken.How {
	case Refused:
		s.Spells = s.Spells[:len(s.Spells)-1]
	case ManyPrices:
		s.Work = slices.Clone(s.Work)
		for i := range s.Work {
			s.Work[i].OwnPrices = false
		}
	default:
	}
	s.Broken = nil
	return s
}

// fate is how long a request's job takes, and how it ends.
func (s *Story) fate(in *input, random *rand.Rand) sumetest.Plan {
	plan := s.Plan(in.ID)
	plan.Fail = s.FailShare > 0 && random.Float64() < s.FailShare
	if s.isBroken(in) && s.Broken.How == NeverStart {
		plan.Sit = 1000 * time.Hour
	} else if s.isBroken(in) && s.Broken.How == AllFail {
		plan.Fail = true
	}
	return plan
}

// A Model is what Sume asks for one model's jobs.
type Model struct {
	Cents   int64
	Pricing Pricing
	// RisesAt is for the pricing Rises.
	RisesAt time.Duration
}

// Pricing is how well Sume tells a price beforehand.
type Pricing string

// The pricings.
const (
	Exact        Pricing = ""
	NoEstimate   Pricing = "no estimate"   // it names the price when it accepts a job
	OnlyTheBill  Pricing = "only the bill" // it names none until then
	BilledHigher Pricing = "billed higher"
	ByPrompt     Pricing = "by prompt"
	Rises        Pricing = "rises"
)

// A dear setting costs dearFactor times the model's price, and a surprise surpriseFactor times.
const dearFactor, surpriseFactor = 30, 5

func (m Model) hasEstimate() bool { return m.Pricing != NoEstimate && m.Pricing != OnlyTheBill }

func (s *Story) model(in *input) Model { return cmp.Or(s.Models[in.Model], Model{Cents: 4}) }

// A price is in cents.
type price struct {
	// usual is what requests with the same settings cost at first.
	usual int64
	// held is what Sume estimates and sets aside, or 0 if it does not say. billed is what it charges.
	held, billed int64
}

func (s *Story) price(in *input, at time.Duration) price {
	m := s.model(in)
	cents := m.Cents
	if in.work.isDear(in.n) && !in.work.OwnPrices {
		cents *= dearFactor
	}
	switch surprise := cents * surpriseFactor; {
	case m.Pricing == OnlyTheBill:
		return price{cents, 0, cents}
	case m.Pricing == BilledHigher:
		return price{cents, cents, surprise}
	case m.Pricing == Rises && at >= m.RisesAt, m.Pricing == ByPrompt && (in.n+in.changes)%3 == 2:
		return price{cents, surprise, surprise}
	}
	return price{cents, cents, cents}
}

// dearest is the most that the fleet may rightly expect a request to cost.
func (s *Story) dearest(in *input) int64 {
	usual := s.price(in, 0).usual
	if p := s.model(in).Pricing; p == BilledHigher || p == ByPrompt || p == Rises {
		return usual * surpriseFactor
	}
	return usual
}

// An Act is something that people do, or that befalls the fleet.
type Act struct {
	At   time.Duration
	What Deed
	// Work is the index of the work whose requests it is about, and Share the part of them.
	Work  int
	Share float64
	// Limit is a cap, and its account is that of a pause.
	Limit admission.Limit
	// For is how long a pause lasts, or how long the workers are down.
	For time.Duration
	// BackupAt is when the backup was made that is restored.
	BackupAt time.Duration
}

// A Deed is a sort of Act.
type Deed string

// The deeds.
const (
	Repeat      Deed = "repeat"
	Cancel      Deed = "cancel"
	Replace     Deed = "replace"
	Redrive     Deed = "redrive"
	Unfollow    Deed = "unfollow"
	ArchiveTask Deed = "archive its task"
	SetCap      Deed = "cap"
	Pause       Deed = "pause"

	KillLeader  Deed = "kill the dispatcher"
	KillWorkers Deed = "kill the workers"
	Restore     Deed = "restore"
	Wipe        Deed = "wipe Redis" // under running workers if For is 0
)
