package queue

import (
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/sumeq/sumeq/internal/admission"
)

func TestNoTwoLinesShareAGroup(t *testing.T) {
	groups := map[string]bool{Group(admission.Line{Kind: "image", Model: "m", Batch: "a", Caller: "b"}): true}
	assert.Contains(t, groups, "image:m:a:b")
	for _, batch := range []string{"Весна", "Осень", "a b", "a_b", "a/b", "a?b", "a:b", "a%b", "🌸", "🍂", ""} {
		name := Group(admission.Line{Kind: "image", Model: "m", Batch: batch})
		assert.False(t, groups[name], name)
		groups[name] = true
		address, err := url.Parse("/" + name)
		assert.NoError(t, err)
		assert.Equal(t, "/"+name, address.Path)
	}
}

func TestTaskIDsSortByAgeAndDifferBeforeTheirFirstDash(t *testing.T) {
	first, _, _ := strings.Cut(NewTaskID(), "-")
	second, _, _ := strings.Cut(NewTaskID(), "-")
	assert.Less(t, first, second)
	assert.WithinDuration(t, time.Now(), CreatedAt(NewTaskID()), time.Minute)
}
