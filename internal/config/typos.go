package config

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/agext/levenshtein"
)

// nearMiss is the most edits by which a variable's name counts as a misspelt setting.
const nearMiss = 3

// names lists every setting's variable.
func names() []string {
	// The commands read the first three, and Compose and the tests the last two.
	all := strings.Fields("SUMEQ_URL SUMEQ_TOKEN SUMEQ_ALLOW_HTTP " +
		"SUME_API_KEY SUME_WEBHOOK_SECRET SUMEQ_API_TOKEN SUMEQ_ADMIN_TOKEN SUMEQ_ALERT_URL SUMEQ_CALLBACK_SECRET SUMEQ_PORT SUMEQ_LIVE_KEY")
	for _, field := range reflect.VisibleFields(reflect.TypeFor[Worker]()) {
		if name := field.Tag.Get("env"); name != "" {
			all = append(all, name)
		}
	}
	return all
}

// Typos returns an error for each variable in environ that looks like a misspelt setting.
// A cap that is misspelt is no cap.
func Typos(environ []string) (typos []error) {
	known := names()
	for _, entry := range environ {
		name, _, _ := strings.Cut(entry, "=")
		upper := strings.ToUpper(name)
		if slices.Contains(known, name) || !strings.HasPrefix(upper, "SUM") {
			continue
		}
		distance := func(setting string) int {
			if strings.HasPrefix(setting, upper+"_") && strings.Count(upper, "_") > 1 { // its end is missing
				return nearMiss
			}
			return levenshtein.Distance(upper, setting, nil)
		}
		// Kubernetes sets SUMEQ_HOST and the like for a service of that name, and short names are all near each other.
		nearest := slices.MinFunc(known, func(a, b string) int { return distance(a) - distance(b) })
		if distance(nearest) <= nearMiss && !slices.Contains([]string{"SUMEQ_PORT", "SUMEQ_URL", "SUMEQ_TOKEN"}, nearest) {
			typos = append(typos, fmt.Errorf("%s: is no setting; did you mean %s?", name, nearest))
		}
	}
	return typos
}
