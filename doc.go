// Package drainbudget reads PRE_STOP_DELAY and SHUTDOWN_TIMEOUT for the two
// programs that must agree on them.
//
// A server, on SIGTERM, fails readiness, pauses for [Budget.PreStop] and shuts
// down within [Budget.Shutdown]. A manifest renderer asks Kubernetes for the
// time to do so, [Budget.GracePeriodSeconds]. If the two read the values
// differently, the kubelet kills a replica mid-drain. Both start at [FromEnv].
//
// # The rule
//
//   - A value is a Go duration, such as "10s" or "1m30s". Empty is unset.
//     Anything else is an error.
//   - Zero, set or unset, is the default: [DefaultPreStopDelay] or
//     [DefaultShutdownTimeout].
//   - Negative is none: a phase that takes no time. No value is unbounded.
//
// # What is refused
//
// The grammar is exactly that of [time.ParseDuration]. A bare number other than
// "0" is refused because it means seconds to some people and milliseconds to
// others. A padded or quoted value is refused, not trimmed, so that a renderer
// never accepts what a server using plain time.ParseDuration would refuse at
// boot.
//
// A value over 256 bytes is refused unread, and the error does not echo it.
//
// # From deletion to SIGKILL
//
//	deletion       SIGTERM                                SIGKILL
//	| preStop hook | PreStop    | Shutdown    | 5s margin |
//	| (if any)     | serve on   | finish work | exit      |
//	               |<-------- GracePeriodSeconds -------->|
//	|<---------- terminationGracePeriodSeconds ---------->|
package drainbudget
