package rig

import (
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// A Link relays TCP to a server, and can be slow, cut or lossy.
type Link struct {
	Addr string
	// Delay is added to each reply, in nanoseconds.
	Delay atomic.Int64
	// Down refuses new connections. LoseReplies closes each connection in place of its next reply.
	Down, LoseReplies atomic.Bool
	// Rewrite changes the text of replies. It must keep their length.
	Rewrite atomic.Pointer[strings.Replacer]
	// Dials counts the connections that clients have opened.
	Dials atomic.Int64

	listener net.Listener
	conns    sync.Map
}

// StartLink relays a free loopback port to target.
func StartLink(target string) (*Link, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	l := &Link{Addr: listener.Addr().String(), listener: listener}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go l.relay(client, target)
		}
	}()
	return l, nil
}

func (l *Link) relay(client net.Conn, target string) {
	defer client.Close()
	l.Dials.Add(1)
	var silent atomic.Bool
	l.conns.Store(client, &silent)
	defer l.conns.Delete(client)
	if l.Down.Load() {
		return
	}
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	go func() {
		defer server.Close()
		each(client, func(data []byte) bool {
			if silent.Load() {
				return true
			}
			_, err := server.Write(data)
			return err == nil
		})
	}()

	type reply struct {
		data []byte
		at   time.Time
	}
	replies := make(chan reply, 1024)
	go func() {
		defer close(replies)
		each(server, func(data []byte) bool {
			replies <- reply{slices.Clone(data), time.Now().Add(time.Duration(l.Delay.Load()))}
			return true
		})
	}()
	for r := range replies {
		time.Sleep(time.Until(r.at))
		if l.LoseReplies.Load() {
			_ = client.Close()
		}
		if rewrite := l.Rewrite.Load(); rewrite != nil {
			r.data = []byte(rewrite.Replace(string(r.data)))
		}
		if !silent.Load() {
			_, _ = client.Write(r.data) // a closed client ends the other direction, and so this one
		}
	}
}

func each(from net.Conn, use func([]byte) bool) {
	buf := make([]byte, 64<<10)
	for {
		if n, err := from.Read(buf); err != nil || !use(buf[:n]) {
			return
		}
	}
}

// Cut closes every open connection.
func (l *Link) Cut() {
	l.conns.Range(func(conn, _ any) bool { _ = conn.(net.Conn).Close(); return true })
}

// Silence makes every open connection swallow its data without closing. New connections work.
func (l *Link) Silence() {
	l.conns.Range(func(_, silent any) bool { silent.(*atomic.Bool).Store(true); return true })
}

// Close stops the link.
func (l *Link) Close() {
	_ = l.listener.Close()
	l.Cut()
}
