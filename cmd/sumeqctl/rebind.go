package main

import (
	"context"
	"fmt"

	"github.com/sumeq/sumeq/internal/cli"
	"github.com/sumeq/sumeq/internal/config"
	"github.com/sumeq/sumeq/internal/ledger"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/worker/binding"
	"github.com/sumeq/sumeq/request"
)

type rebindCmd struct {
	config.Replica `embed:""`
	Yes            bool `short:"y" help:"Do not ask."`
}

func (rebindCmd) Help() string {
	return "Run it with the new workers' environment: it reads SUME_API_BASE_URL and the key. Workers of the old workspace then stop."
}

func (c *rebindCmd) Run(ctx context.Context, s *session) error {
	base, key, err := s.sume(c.Replica)
	if err != nil {
		return err
	}
	counts, err := s.service.Store.Counts(ctx)
	if err != nil {
		return err
	}
	if !c.Yes {
		question := fmt.Sprintf("%d waiting request(s) will be bought with this key at %s. "+
			"%d job(s) in flight cannot be followed in another workspace, and would be archived.\nRebind this Redis?",
			counts.States[request.Queued], base, counts.States[request.Submitted])
		if err := s.confirm(ctx, question); err != nil {
			return err
		}
	}
	rebind := func() error { return binding.New(s.service.DB, s.service.Store, base).Rebind(ctx, key()) }
	entry := ledger.AuditEntry{What: "rebind", Target: "the fleet", After: "a workspace at " + base}
	if err := s.service.As(ops.Direct()).Noted(ctx, entry, rebind); err != nil {
		return err
	}
	if s.json {
		return cli.PrintJSON(s.Out, struct {
			Host string `json:"host"`
		}{base})
	}
	fmt.Fprintf(s.Out, "this Redis now belongs to this key's workspace at %s\n", base)
	return nil
}
