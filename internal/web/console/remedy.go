package console

import (
	"regexp"
	"strings"
)

// A phrase is a part of a remedy. Code is a command, which the remedy has between backticks.
type phrase struct {
	Text string
	Code bool
}

// shortcut matches a command in brackets. A remedy writes a command so if the console has a button or a form for it.
var shortcut = regexp.MustCompile(" \\(`[^)]*\\)")

// phrases words a remedy for the console.
func phrases(remedy string) (all []phrase) {
	for i, text := range strings.Split(shortcut.ReplaceAllString(remedy, ""), "`") {
		all = append(all, phrase{text, i%2 == 1})
	}
	return all
}

// plain is phrases as one text.
func plain(remedy string) (text string) {
	for _, p := range phrases(remedy) {
		text += p.Text
	}
	return text
}
