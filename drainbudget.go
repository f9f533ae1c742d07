package drainbudget

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"time"
	"unicode"
)

// The environment variables that [FromEnv] reads.
const (
	EnvPreStopDelay    = "PRE_STOP_DELAY"   // sets the pause
	EnvShutdownTimeout = "SHUTDOWN_TIMEOUT" // limits the shutdown
)

// The length of each phase when its value is zero.
const (
	DefaultPreStopDelay    = 5 * time.Second
	DefaultShutdownTimeout = 30 * time.Second
)

const (
	maxValueBytes     = 256
	exitMarginSeconds = 5
)

// A Budget holds the two values as they were set, before defaults apply. The
// zero Budget selects both defaults.
//
// Use PreStop and Shutdown for timers, because an unset variable leaves its
// field at 0.
//
// To put a Budget into a manifest's env list, format its fields, not the results
// of its methods. For a phase that takes no time a method returns 0, and the
// server would read that 0 as the default.
//
// Take care when you calculate a field, for example by subtraction: a result of
// 0 selects the default. To give the phase no time, set a negative value.
type Budget struct {
	PreStopDelay    time.Duration // the value of PRE_STOP_DELAY
	ShutdownTimeout time.Duration // the value of SHUTDOWN_TIMEOUT
}

// FromEnv reads both variables through getenv and applies [Parse] to each.
// A server passes os.Getenv. A renderer passes a function that looks in the
// container's env list.
//
// The error has one line for each bad variable and names it. If the error is
// not nil, the Budget is zero; do not use it.
func FromEnv(getenv func(string) string) (Budget, error) {
	preStop, preStopErr := parseVar(getenv, EnvPreStopDelay)
	shutdown, shutdownErr := parseVar(getenv, EnvShutdownTimeout)
	if err := errors.Join(preStopErr, shutdownErr); err != nil {
		return Budget{}, err
	}
	return Budget{PreStopDelay: preStop, ShutdownTimeout: shutdown}, nil
}

func parseVar(getenv func(string) string, name string) (time.Duration, error) {
	d, err := Parse(getenv(name))
	if err != nil {
		err = fmt.Errorf("%s: %w", name, err)
	}
	return d, err
}

// PreStop returns how long to pause after SIGTERM. The server keeps serving
// but reports that it is not ready, so that traffic moves elsewhere.
//
// The pause is not a Kubernetes preStop hook, which runs before SIGTERM.
func (b Budget) PreStop() time.Duration {
	return Effective(b.PreStopDelay, DefaultPreStopDelay)
}

// Shutdown returns how long the server may wait for its requests and background
// jobs, counted from the end of the pause. After it, the grace period leaves only
// 5s to finish any cleanup, such as a flush, and exit.
//
// Pass the result to context.WithTimeout even when it is 0. Do not pass it to
// an API that reads 0 as no limit.
func (b Budget) Shutdown() time.Duration {
	return Effective(b.ShutdownTimeout, DefaultShutdownTimeout)
}

// GracePeriodSeconds returns the terminationGracePeriodSeconds that b needs:
// PreStop and Shutdown, each rounded up to whole seconds, plus 5 for the process
// to exit. The result is at most [math.MaxInt32].
//
// The result leaves out a preStop hook. If the container has one, add the hook's
// seconds.
//
// It covers one container that uses this package. The pod's other containers can
// need more; "The grace period" in the README gives the rule for a whole pod.
//
// The platform can grant less than the manifest asks for; see "It is killed
// mid-drain" in the README.
func (b Budget) GracePeriodSeconds() int64 {
	// The cap exists because Kubernetes can overflow a huge period into a
	// deadline that comes far too soon. The formula and the cap must not change:
	// a new result would restart every pod.
	return min(ceilSeconds(b.PreStop())+ceilSeconds(b.Shutdown())+exitMarginSeconds, math.MaxInt32)
}

// ceilSeconds rounds a non-negative d up. It divides first, because adding to
// d could overflow.
func ceilSeconds(d time.Duration) int64 {
	seconds := int64(d / time.Second)
	if d%time.Second != 0 {
		seconds++
	}
	return seconds
}

// Effective returns the length of a phase that was set to d: def if d is zero,
// 0 if d is negative, and otherwise d.
//
// Call it only once for a value. A negative d gives 0, so a second call would
// give def.
func Effective(d, def time.Duration) time.Duration {
	if d == 0 {
		return def
	}
	return max(d, 0)
}

// Parse reads one value without applying a default. It accepts the empty string,
// as 0, and whatever [time.ParseDuration] accepts, up to 256 bytes.
//
// A number other than 0 needs a unit, so Parse refuses a bare 30. It trims
// nothing, so it also refuses a value with spaces or quotes around it.
//
// On failure it returns 0 and an error that gives the cause in one line of
// printable ASCII. The error shows the value unless it is too long, but never
// what follows its first =, which may be another variable's secret.
func Parse(s string) (time.Duration, error) {
	if s == "" {
		return 0, nil
	}
	// Nothing is repaired first. A bare 30 means seconds to some people and
	// milliseconds to others, and trimming would let a renderer accept a value
	// that a server using plain time.ParseDuration refuses at boot.
	if len(s) <= maxValueBytes {
		if d, err := time.ParseDuration(s); err == nil {
			return d, nil
		}
	}
	return 0, refusal(s)
}

// refusal returns the error for a value that Parse does not accept.
func refusal(s string) error {
	// What follows an = may be a secret. Drop it before any check looks at s, or
	// the choice of message would reveal something about it.
	cut := ""
	if head, secret, _ := strings.Cut(s, "="); secret != "" {
		s = s[:len(head)+1] // a slice, because s may be too large to copy
		cut = "..."
	}
	advice := "write it like 10s or 1500ms"
	if len(s) > maxValueBytes {
		return fmt.Errorf("value is over the limit of %d bytes; %s", maxValueBytes, advice)
	}
	// A minus, a zero or a word may be an attempt to turn a phase off or to lift its limit.
	zero := strings.Contains(s, "0") && !strings.ContainsAny(s, "123456789")
	word := strings.TrimFunc(s, unicode.IsLetter) == ""
	if strings.HasPrefix(s, "-") || zero || word {
		advice += "; 0 selects the default, -1s means no wait, and there is no unlimited setting"
	}
	return fmt.Errorf("%+q%s %s; %s", s, cut, diagnose(s), advice)
}

// diagnose says why time.ParseDuration refused s, outermost fault first. It
// names a cause only when nearly sure; a rare spelling gets the last message.
func diagnose(s string) string {
	const numerals = "0123456789."
	switch {
	case strings.TrimSpace(s) != s:
		return "has white space around it"
	case parses(strings.Join(strings.Fields(s), "")):
		return "has white space inside it"
	case strings.Contains(s, "#") && strings.IndexAny(strings.TrimLeft(s, "+-"), numerals) == 0:
		return "has a comment in it"
	case strings.Trim(s, "\"'`") != s:
		return "has quotation marks as part of the value"
	case strings.Contains(s, "$") || strings.IndexAny(s, "{<%") == 0:
		return "looks like a placeholder or a template's faulty output"
	case strings.Contains(s, "="):
		return "has an = in it, as when two settings run together"
	case strings.ContainsFunc(s, isInvisibleOrNonASCII):
		return "has an invisible or non-ASCII character"
	case strings.TrimRight(s, numerals) != s && wellFormed(s+"s"):
		return "has no unit at the end"
	case wellFormed(s):
		return "is out of range (about 292 years at most)"
	default:
		return "is not a duration (units: ns, us, ms, s, m, h)"
	}
}

// isInvisibleOrNonASCII reports whether r is outside printable ASCII. The two
// letters for micro do not count, because a duration may contain them.
func isInvisibleOrNonASCII(r rune) bool {
	return (r < ' ' || r > '~') && r != '\u00b5' && r != '\u03bc'
}

func parses(s string) bool {
	_, err := time.ParseDuration(s)
	return err == nil
}

// wellFormed reports whether s is a duration in all but size.
// time.ParseDuration has the same error for overflow as for bad syntax, so it
// is asked about s with every digit zeroed, which cannot overflow.
func wellFormed(s string) bool {
	return parses(strings.Map(func(r rune) rune {
		if '1' <= r && r <= '9' {
			return '0'
		}
		return r
	}, s))
}
