package notify

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"
)

const (
	deliveryTimeout = 15 * time.Second
	// maxAskedWait bounds a receiver's Retry-After.
	maxAskedWait = 12 * time.Hour
)

// A rejection is a receiver's answer other than 2xx.
type rejection struct {
	status     int
	retryAfter time.Duration
}

func (r rejection) Error() string { return fmt.Sprintf("the receiver answered HTTP %d", r.status) }

func isStatus(err error, statuses ...int) bool {
	r, _ := errors.AsType[rejection](err)
	return slices.Contains(statuses, r.status)
}

// refusedForGood reports whether the receiver will never take this body, though it may take another.
func refusedForGood(err error) bool {
	return isStatus(err, http.StatusBadRequest, http.StatusGone, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity)
}

// askedWait is the wait that the receiver asked for, or zero.
func askedWait(err error) time.Duration {
	r, _ := errors.AsType[rejection](err)
	return min(r.retryAfter, maxAskedWait)
}

// post sends JSON to a receiver. Its error leaves out the URL, whose path may be a secret.
func post(ctx context.Context, client *http.Client, target string, header http.Header, body []byte) error {
	ctx, cancel := context.WithTimeout(ctx, deliveryTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, target, bytes.NewReader(body))
	if err != nil {
		return errors.New("the URL is not valid")
	}
	maps.Copy(req.Header, header)
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("User-Agent", "sumeq")
	resp, err := client.Do(req)
	if e, ok := errors.AsType[*url.Error](err); ok {
		return e.Err
	} else if err != nil {
		return err
	}
	defer resp.Body.Close()
	_, _ = io.CopyN(io.Discard, resp.Body, 64<<10) // so that the connection can be used again
	if resp.StatusCode/100 != 2 {
		return rejection{resp.StatusCode, retryAfter(resp.Header.Get("Retry-After"))}
	}
	return nil
}

// retryAfter reads the header's two forms: seconds, or a date.
func retryAfter(value string) time.Duration {
	if at, err := http.ParseTime(value); err == nil {
		return time.Until(at)
	}
	seconds, _ := strconv.ParseUint(value, 10, 32) // junk asks for no wait
	return time.Duration(seconds) * time.Second
}
