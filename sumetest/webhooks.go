package sumetest

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"net/http"
	"strconv"
	"time"
)

// Sume tries a webhook ten times, at gaps that double from 30 s up to an hour.
const webhookTries, firstWebhookGap = 10, 30 * time.Second

type webhooks struct {
	client *http.Client
	// alarm brings the jobs up to date at their next change, so that no webhook waits for a call.
	// It is nil until a submit asks for one.
	alarm *time.Timer
}

type webhookEvent struct {
	Event     string `json:"event"`
	RequestID string `json:"request_id"`
	JobID     string `json:"job_id"`
	Status    string `json:"status"`
}

func (s *Server) wantWebhook(j *job, url string) {
	j.webhookURL = url
	if s.webhooks.alarm == nil {
		s.webhooks.alarm = time.AfterFunc(0, func() {
			s.lock()
			defer s.mu.Unlock()
			s.setAlarm()
		})
	}
}

func (s *Server) setAlarm() {
	if s.webhooks.alarm == nil || s.open.Err() != nil {
		return
	}
	if at, _ := s.nextChange(); !at.IsZero() {
		s.webhooks.alarm.Reset(time.Until(at))
	}
}

// sendWebhook reports the end of a job, if its submit asked for that.
func (s *Server) sendWebhook(j *job) {
	if j.webhookURL == "" || s.cfg.WebhookSecret == "" {
		return
	}
	event := webhookEvent{Event: "job." + j.Status, RequestID: j.ID, JobID: j.ID, Status: "ERROR"}
	if j.Status == completed {
		event.Status = "OK"
	}
	go func(url, secret string) {
		for try, gap := 1, firstWebhookGap; !s.deliver(url, secret, encode(event)) && try < webhookTries; try, gap = try+1, min(2*gap, time.Hour) {
			select {
			case <-time.After(gap):
			case <-s.open.Done():
				return
			}
		}
	}(j.webhookURL, s.cfg.WebhookSecret)
}

func (s *Server) deliver(url, secret string, body []byte) (taken bool) {
	req, err := http.NewRequestWithContext(s.open, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return false
	}
	req.Header = SignWebhook(secret, body, time.Now())
	resp, err := s.webhooks.client.Do(req)
	return err == nil && resp.Body.Close() == nil && resp.StatusCode/100 == 2
}

// SignWebhook returns the headers with which Sume would deliver a body at that time.
func SignWebhook(secret string, body []byte, at time.Time) http.Header {
	timestamp, mac := strconv.FormatInt(at.Unix(), 10), hmac.New(sha256.New, []byte(secret))
	fmt.Fprintf(mac, "%s.%s", timestamp, body)
	return http.Header{
		"Content-Type": {"application/json"}, "X-Sume-Webhook-Timestamp": {timestamp}, "X-Sume-Webhook-Signature": {fmt.Sprintf("sume-v1=%x", mac.Sum(nil))},
	}
}
