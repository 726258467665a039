package sumetest

import (
	"cmp"
	"net/http"
)

const (
	microsPerCent = 10_000
	// endlessCents is the balance shown when Config sets none.
	endlessCents = 100_000_000
)

func notForThisKey() answer {
	return refuse(403, "open_key_route_not_allowed", "This key may not use this route.")
}

func (s *Server) balanceCents() int64 { return *cmp.Or(s.cfg.BalanceCents, new(int64(endlessCents))) }

func (s *Server) modelKeyBalance(Call, *http.Request) answer {
	if s.cfg.HideBalance || s.cfg.FullKey {
		return notForThisKey()
	}
	cents := s.balanceCents()
	return ok(&data{Balance: encode(float64(cents) / 100), BalanceMicros: new(cents * microsPerCent), Currency: "USD"})
}

func (s *Server) fullKeyBalance(Call, *http.Request) answer {
	if s.cfg.HideBalance || !s.cfg.FullKey {
		return notForThisKey()
	}
	cents := s.balanceCents()
	b := fullBalance{Credits: cents * 5 / 8, USD: dollars(cents), State: "funded"}
	if cents <= 0 {
		b.State = "empty"
	}
	return ok(&data{Balance: encode(b)})
}

func (s *Server) account(Call, *http.Request) answer {
	if !s.cfg.FullKey {
		return notForThisKey()
	}
	return ok(&data{Account: &account{WorkspaceID: s.id}})
}
