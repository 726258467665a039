// Package cli is what the programs share: flag parsing, signals and exit codes.
package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/alecthomas/kong"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/sumeq/sumeq/internal/base/shutdown"
	"github.com/sumeq/sumeq/request"
)

// Exit codes.
const (
	ExitFailed      = 1 // any error not listed below
	ExitUsage       = 2 // a bad flag, setting, token, request or file, or a missing right; nothing was changed
	ExitUnavailable = 3 // Redis or the worker is away, or Redis is full; repeating is safe
	ExitNotFound    = 4
	ExitUnfinished  = 5 // --wait saw a request end other than completed
)

// version is set by the release script.
var version string

// IO is a program's standard streams.
type IO struct {
	In       io.Reader
	Out, Err io.Writer
}

// A Program is a main function that a test can call.
type Program func(ctx context.Context, args []string, std IO) error

type exitError struct {
	error
	code int
}

func (e exitError) Unwrap() error { return e.error }

// WithCode gives an error its exit code.
func WithCode(code int, err error) error {
	if err == nil {
		return nil
	}
	return exitError{err, code}
}

// ErrDone means that --help or --version has been answered.
var ErrDone = errors.New("done")

// Code returns the exit code for a program's result.
func Code(err error) int {
	coded, ok := errors.AsType[exitError](err)
	switch {
	case err == nil || errors.Is(err, ErrDone):
		return 0
	case ok:
		return coded.code
	case errors.Is(err, request.ErrUnavailable):
		return ExitUnavailable
	case errors.Is(err, request.ErrInvalid), errors.Is(err, request.ErrConflict), errors.Is(err, request.ErrDenied):
		return ExitUsage
	case errors.Is(err, request.ErrNotFound):
		return ExitNotFound
	}
	return ExitFailed
}

// Main runs a program and exits. The first signal ends its context, and a second ends the process.
func Main(name string, run Program) {
	err := run(shutdown.OnSignal(), os.Args[1:], IO{os.Stdin, os.Stdout, os.Stderr})
	if errors.Is(err, context.Canceled) {
		err = errors.New("interrupted; what was stored goes on, and the same command finishes the rest")
	}
	if Code(err) != 0 {
		for line := range strings.Lines(err.Error()) {
			fmt.Fprintf(os.Stderr, "%s: %s\n", name, strings.TrimSuffix(line, "\n"))
		}
	}
	os.Exit(Code(err))
}

// Parse fills a struct of flags from the arguments and the environment.
func Parse[T any](flags *T, name, description string, args []string, std IO) (*kong.Context, error) {
	// kong would replace the bad bytes, and so change a prompt, or make two ids one.
	if i := slices.IndexFunc(args, func(arg string) bool { return !utf8.ValidString(arg) }); i >= 0 {
		return nil, WithCode(ExitUsage, fmt.Errorf("argument %d is not UTF-8: check the script's encoding", i+1))
	}
	done := false
	parser, err := kong.New(flags, kong.Name(name), kong.Description(description), kong.Writers(std.Out, std.Err),
		kong.Exit(func(int) { done = true }), kong.Vars{"version": name + " " + Version()},
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, WrapUpperBound: 120}),
		kong.PostBuild(ignoreEmptyEnv), durations)
	if err != nil {
		return nil, err
	}
	parsed, err := parser.Parse(args)
	if done {
		return nil, ErrDone
	}
	if err == nil {
		err = checkFlags(parsed)
	}
	if err != nil {
		return nil, WithCode(ExitUsage, fmt.Errorf("%w (see %s --help)", err, name))
	}
	return parsed, nil
}

// checkFlags refuses an empty value, as from an unset shell variable, and a repeated
// one. Passed over, either would widen a selection or give a request a random id.
func checkFlags(parsed *kong.Context) error {
	seen := map[string]bool{}
	for _, step := range parsed.Path {
		flag := step.Flag
		if flag == nil {
			continue
		}
		var bad bool
		switch value := reflect.Indirect(flag.Target); value.Kind() {
		case reflect.String, reflect.Struct:
			bad = value.IsZero() || seen[flag.Name]
		case reflect.Slice:
			bad = flag.Enum != "" && value.Len() == 0
		}
		if bad {
			return fmt.Errorf("--%s: needs one value that is not empty", flag.Name)
		}
		seen[flag.Name] = true
	}
	return nil
}

// ignoreEmptyEnv lets a variable that is set to nothing, as in a .env file, mean the default.
func ignoreEmptyEnv(k *kong.Kong) error {
	return kong.Visit(k.Model, func(node kong.Visitable, next kong.Next) error {
		if flag, ok := node.(*kong.Flag); ok {
			for _, name := range flag.Envs {
				if value, set := os.LookupEnv(name); set && value == "" {
					return next(os.Unsetenv(name))
				}
			}
		}
		return next(nil)
	})
}

// Version is the release, or what the Go toolchain knows of this build.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		return info.Main.Version
	}
	return version
}

// PrintJSON writes one value on one line.
func PrintJSON[T any](out io.Writer, v T) error {
	line, err := json.Marshal(v, json.Deterministic(true), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	if err == nil {
		_, err = out.Write(append(EscapeControls(line), '\n'))
	}
	return err
}

// laterControls matches the control characters that JSON lets through, though a terminal may obey them.
var laterControls = regexp.MustCompile(`[\x7f-\x9f]`)

// EscapeControls returns the same JSON with those characters escaped.
func EscapeControls(text []byte) []byte { return laterControls.ReplaceAllFunc(text, escapeRune) }

func escapeRune(char []byte) []byte { return fmt.Appendf(nil, `\u%04x`, bytes.Runes(char)[0]) }
