package sumeq_test

import (
	"context"
	"log"
	"net"
	"testing"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
	"github.com/rs/zerolog"

	"github.com/sumeq/sumeq/internal/testkit"
	"github.com/sumeq/sumeq/internal/worker"
	"github.com/sumeq/sumeq/sumetest"
)

var redisAddr, redisURL string

// TestMain gives the examples a Redis, a worker and a simulated Sume.
func TestMain(m *testing.M) {
	server, err := miniredis.Run()
	if err != nil {
		log.Fatal(err)
	}
	redisAddr, redisURL = server.Addr(), "redis://"+server.Addr()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	settings := testkit.Settings(redisURL, sumetest.Start(sumetest.Config{}).URL)
	go func() {
		log.Fatal(worker.Run(context.Background(), settings, redis.NewClient(&redis.Options{Addr: redisAddr}), listener, zerolog.Nop()))
	}()
	m.Run()
}
