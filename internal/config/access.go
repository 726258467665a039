package config

import (
	"cmp"
	"errors"
	"os"

	"github.com/sumeq/sumeq/internal/base/redisconn"
	"github.com/sumeq/sumeq/internal/ops"
	"github.com/sumeq/sumeq/internal/ops/remote"
)

// Access is how a command reaches the fleet: through a worker with a token, or else through Redis.
type Access struct {
	URL       string `name:"url" env:"SUMEQ_URL" placeholder:"URL" help:"A worker to call with the token in SUMEQ_TOKEN. Redis is then not used."`
	AllowHTTP bool   `name:"allow-http" env:"SUMEQ_ALLOW_HTTP" help:"Let the token travel in the clear to a host other than loopback."`
	Store     `embed:""`
}

// Door opens the way that the settings name. service is nil if that leads to a worker.
func (a Access) Door() (door ops.Door, service *ops.Service, closeAll func(), _ error) {
	token := secret("SUMEQ_TOKEN")
	switch byFlag := a.RedisURL != cmp.Or(os.Getenv("REDIS_URL"), redisconn.DefaultURL); {
	case a.URL == "" && token != "":
		return nil, nil, nil, errors.New("SUMEQ_URL: is required with SUMEQ_TOKEN")
	case a.URL == "":
		service, closeAll, err := a.Service()
		return service.As(ops.Direct()), service, closeAll, err
	case byFlag:
		return nil, nil, nil, errors.New("--redis-url: cannot be used together with SUMEQ_URL")
	}
	worker, err := remote.New(remote.Config{URL: a.URL, Token: token, URLName: "SUMEQ_URL", TokenName: "SUMEQ_TOKEN", AllowHTTP: a.AllowHTTP})
	return worker, nil, worker.Close, err
}

// Service opens Redis, for a command.
func (s Store) Service() (_ *ops.Service, closeAll func(), _ error) {
	rdb, rules, err := s.Open()
	if err != nil {
		return nil, nil, err
	}
	service := ops.New(rdb, rules)
	return service, func() { service.Close(); _ = rdb.Close() }, nil
}
