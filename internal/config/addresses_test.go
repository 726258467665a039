package config_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sumeq/sumeq/internal/config"
)

func TestAPrivateAddressIsFineOnlyWhereSumeNeedNotCallIt(t *testing.T) {
	for host, private := range map[string]bool{
		"10.1.2.3": true, "127.0.0.1:8443": true, "[fd00::1]": true, "localhost": true, "sumeq.corp.internal": true,
		"sumeq.example.com": false, "203.0.113.7": false,
	} {
		var w config.Worker
		w.SumeAPIBaseURL, w.PublicURL = "https://sume.example.com", "https://"+host
		require.NoError(t, w.CheckWebhookHost(), "it only serves for links")
		w.WebhookSecret = "secret"
		require.Equal(t, private, w.CheckWebhookHost() != nil, host)
		w.SumeAPIBaseURL = "http://127.0.0.1:8090"
		require.NoError(t, w.CheckWebhookHost(), "the simulator calls any address")
	}
}
