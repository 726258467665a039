// Package worker wires one replica together: the task handlers, the dispatcher and the HTTP server.
package worker

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"slices"
	"time"

	"github.com/google/uuid"
	"github.com/redis/go-redis/v9"
	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"github.com/sumeq/sumeq/internal/admission"
	"github.com/sumeq/sumeq/internal/config"
	"github.com/sumeq/sumeq/internal/fleet"
	"github.com/sumeq/sumeq/internal/lifecycle"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/sumeclient"
	"github.com/sumeq/sumeq/internal/tasks"
	"github.com/sumeq/sumeq/internal/web"
	"github.com/sumeq/sumeq/internal/worker/binding"
	"github.com/sumeq/sumeq/internal/worker/dispatch"
	"github.com/sumeq/sumeq/internal/worker/metrics"
	"github.com/sumeq/sumeq/internal/worker/notify"
	"github.com/sumeq/sumeq/internal/worker/tracing"
)

// lastSpans is how long a worker that has drained waits for the collector.
const lastSpans = 500 * time.Millisecond

// Run serves on listener and works until ctx ends, and then drains. The settings must have passed their Check.
func Run(ctx context.Context, cfg config.Worker, rdb *redis.Client, listener net.Listener, log zerolog.Logger) error {
	defer listener.Close()
	rules, err1 := cfg.Rules()
	routes, err2 := cfg.Paths()
	base, err3 := cfg.BaseURL()
	key, err4 := cfg.Key()
	signer, err5 := cfg.Signer()
	settings, err6 := cfg.Admission()
	public, err7 := cfg.Public()
	if err := errors.Join(err1, err2, err3, err4, err5, err6, err7); err != nil {
		return err
	}
	s := ops.New(rdb, rules)
	defer s.Close()
	s.Fleet.KeepOwnRules()
	s.Store.ShareTrips, s.DB.Haste, settings.Haste = true, cfg.Haste, cfg.Haste
	guard := binding.NewGuard(binding.New(s.DB, s.Store, base), key)
	sume, receivers := sumeclient.New(base, guard.Key), sumeclient.NewHTTPClient()
	defer sume.Close()
	defer receivers.CloseIdleConnections()
	s.Settings, s.Sume, s.SumeURL, s.SharesSume = settings, sume, base, true
	counters, registry := metrics.New(s.Status)
	var tracer *tracing.Tracer
	if cfg.Traces.On() {
		var err error
		if tracer, err = tracing.Start(ctx, log); err != nil {
			return fmt.Errorf("the OTEL_ settings: %w", err)
		}
		defer tracer.Stop(lastSpans)
	}
	s.Store.OnEnd = func(ctx context.Context, r *lifecycle.Request) {
		registered, _ := s.Ledger.Rights(ctx) // after an error, those that were last read
		counters.Requests.Observe(r, registered)
		tracer.Ended(r)
	}

	host, _ := os.Hostname() // a status without it is still of use
	identity := fleet.Heartbeat{
		Name: uuid.NewString(), Host: host, PID: os.Getpid(), Started: time.Now().UTC(), Settings: settings,
		Replica: admission.Replica{Kinds: slices.Sorted(maps.Keys(routes))}, CallbackOrigins: rules.CallbackOrigins,
	}
	handlers := &tasks.Worker{
		Redis: rdb, DB: s.DB, Fleet: s.Fleet, Store: s.Store, Sume: sume, Metrics: counters, Tracer: tracer, Log: log,
		Callbacks: notify.Callbacks{
			Store: s.Store, Fleet: s.Fleet, Origins: rules.CallbackOrigins, Signer: signer, HTTP: receivers,
			Metrics: counters, Tracer: tracer, Log: log,
		},
		Identity: identity, Routes: routes, MaxAttempts: cfg.MaxAttempts, Drain: cfg.Drain,
	}
	if public != "" && cfg.WebhookSecret != "" {
		handlers.WebhookURL = public + web.WebhookPath
	}
	if cfg.SaveURL != "" {
		var err error
		if handlers.Copier, err = openCopier(ctx, cfg, base); err != nil {
			return fmt.Errorf("SUMEQ_SAVE_URL: %w", err)
		}
		defer handlers.Copier.Close()
	}
	dispatcher := &dispatch.Dispatcher{
		DB: s.DB, Ledger: s.Ledger, Fleet: s.Fleet, Store: s.Store, Migration: s.Migration,
		Sume: sume, Replica: handlers, Metrics: counters, Log: log,
		Alerts: notify.Alerts{URL: cfg.AlertURL, PublicURL: public, Redis: rdb, HTTP: receivers, Log: log},
		Name:   identity.Name, Settings: settings, MaxAttempts: cfg.MaxAttempts, Retention: cfg.Retention,
	}
	api := &web.Server{
		Service: s, Metrics: registry, Log: log, Working: guard.Passed, Prefix: cfg.PublicPath(),
		APIToken: cfg.APIToken, AdminToken: cfg.AdminToken, WebhookSecret: cfg.WebhookSecret,
	}

	if err := guard.Check(ctx); errors.Is(err, binding.ErrForeign) {
		return err
	} else if err == nil { // otherwise Watch reports it, and the replica joins once its key has passed
		if err := handlers.Join(ctx); err != nil {
			log.Warn().Err(err).Msg("cannot publish the settings to producers yet")
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return guard.Watch(ctx, log) })
	group.Go(func() error {
		select {
		case <-guard.Ready():
			handlers.Run(ctx, dispatcher.Run)
		case <-ctx.Done():
		}
		return nil
	})
	group.Go(func() error { return api.Serve(ctx, listener, cfg.Drain) })
	group.Go(func() error {
		<-ctx.Done()
		log.Info().Msg("draining")
		return nil
	})
	log.Info().Str("listen", listener.Addr().String()).Str("sume", base).Msg("worker started")
	return group.Wait()
}
