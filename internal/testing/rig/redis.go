package rig

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sumeq/sumeq/internal/base/redisconn"
)

// A Redis is a redis-server with an append-only file.
type Redis struct {
	*Process
	Addr, URL string
	Client    *redis.Client
	dir       string
	args      []string
}

// StartRedis runs the redis-server on PATH, with its data below dir.
func StartRedis(dir string, args ...string) (*Redis, error) {
	dir, err := os.MkdirTemp(dir, "redis")
	if err != nil {
		return nil, err
	}
	r := &Redis{Addr: FreeAddr(), dir: dir}
	_, port, _ := net.SplitHostPort(r.Addr)
	r.URL = "redis://" + r.Addr
	r.args = append([]string{"--bind", "127.0.0.1", "--port", port, "--dir", dir, "--save", "", "--appendonly", "yes"}, args...)
	if r.Client, err = redisconn.Open(r.URL); err != nil {
		return nil, err
	}
	return r, r.Restart()
}

// Restart kills the server if it runs, and starts it again on its data.
func (r *Redis) Restart() (err error) {
	if r.Process != nil {
		r.Kill()
	}
	if r.Process, err = Start(r.dir, nil, "redis-server", r.args...); err != nil {
		return err
	}
	if !Until(time.Minute, func() bool { return r.Client.Ping(context.Background()).Err() == nil }) {
		return errors.New("redis-server did not start: " + r.Log())
	}
	return nil
}

// RestoreFrom restarts the server on a backup, as docs/guides/restore.md describes.
func (r *Redis) RestoreFrom(rdbFile string) error {
	r.Kill()
	err := errors.Join(os.RemoveAll(r.dir), os.Mkdir(r.dir, 0o700), os.Link(rdbFile, filepath.Join(r.dir, "appendonly.aof")))
	return errors.Join(err, r.Restart())
}

// Close stops the server.
func (r *Redis) Close() {
	_ = r.Client.Close()
	r.Kill()
}
