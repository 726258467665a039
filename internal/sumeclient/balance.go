package sumeclient

import (
	"context"
	"encoding/json"
	"net/http"
)

// Balance reads the dollars available. Model keys and full keys each have their
// own route. The amount is absent when neither answers, or when the workspace pays by invoice.
func (c *Client) Balance(ctx context.Context) Balance {
	open := c.get(ctx, "/v1/open/balance")
	if open.Refusal == nil {
		return Balance{Number: open.account.openBalance()}
	}
	full := c.get(ctx, "/v1/balance")
	return Balance{full.account.fullBalance(), open.Status == http.StatusUnauthorized && full.Status == http.StatusUnauthorized}
}

// A Balance is an amount of dollars. KeyRefused means that both routes have answered 401.
type Balance struct {
	Number
	KeyRefused bool
}

// Workspace reads the id of the key's workspace. It is empty when Sume does not tell, as for a model key.
func (c *Client) Workspace(ctx context.Context) (string, *Refusal) {
	r := c.get(ctx, "/v1/me")
	return r.account.Account.WorkspaceID, r.Refusal
}

// accountData is the fields of the replies about the key's account.
type accountData struct {
	// Balance is a number on /v1/open/balance, and an object on /v1/balance.
	Balance     json.RawMessage `json:"balance"`
	BillingType string          `json:"billing_type"`
	Account     struct {
		WorkspaceID string `json:"workspace_id"`
	} `json:"account"`
}

func (a accountData) openBalance() Number {
	var usd *float64
	prepaid := a.BillingType == "" || a.BillingType == "credit-based"
	if json.Unmarshal(a.Balance, &usd) != nil || usd == nil || !prepaid {
		return Number{}
	}
	return Number{Value: max(0, *usd), OK: true}
}

func (a accountData) fullBalance() Number {
	var b struct {
		AvailableUSD Number    `json:"available_usd"`
		State        string    `json:"state"`
		Invoice      *struct{} `json:"invoice"`
	}
	switch {
	case json.Unmarshal(a.Balance, &b) != nil || b.Invoice != nil:
		return Number{}
	case b.State == "empty":
		return Number{OK: true}
	}
	return b.AvailableUSD
}
