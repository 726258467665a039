package admission

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAReasonHasTheAmountOnlyOfTheCallersOwnCap(t *testing.T) {
	for account, name := range map[Account]string{
		{}:                           "the daily cap for the fleet",
		{Batch: "x"}:                 `the cap for the batch "x"`,
		{Caller: "shop"}:             `the cap of $0.08 a day for the caller "shop"`,
		{Caller: "shop", Batch: "x"}: `the cap of $0.08 for the batch "x" of the caller "shop"`,
	} {
		b := newBank(map[Account]int64{account: 8})
		dear := b.enqueue("shop", "x", 150, 1)
		dear.Dear = true
		cheap := b.enqueue("shop", "x", 4, 3)
		b.runToRest()
		require.Equal(t, "cap: "+name+" is reached", b.WhyWaiting(cheap, b.fleet.Replicas, nil, b.now))
		require.Equal(t, "cap: it can never fit under "+name, b.WhyWaiting(dear, b.fleet.Replicas, nil, b.now))
	}
}

func TestAReasonNamesNoOtherCaller(t *testing.T) {
	s, own := newScript(), lineBy("shop", "image/m/x")
	why := func(paused AccountSet) string { return s.WhyWaiting(own, s.fleet.Replicas, paused, s.now) }
	s.fail("rival", "image/m/%d", overloaded)
	require.Regexp(t, "^turn:", why(AccountSet{{Caller: "rival"}: true, {Caller: "rival", Batch: "x"}: true}))
	s.answer(own, inARun.things, overloaded)
	require.Regexp(t, "^hold: .* by shop are held", why(nil))
	require.Equal(t, `paused: the batch "x" is paused`, why(AccountSet{{Batch: "x"}: true, {Caller: "rival"}: true}))
}
