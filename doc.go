// Package drainbudget reads PRE_STOP_DELAY and SHUTDOWN_TIMEOUT, which set how
// long a server takes to stop:
//
//	b, err := drainbudget.FromEnv(os.Getenv)
//
// When SIGTERM tells the server to stop, it goes through two timed steps, called
// phases. In the pause it keeps serving for [Budget.PreStop]. In the shutdown it
// finishes its work within [Budget.Shutdown].
//
// A renderer is a program that writes the server's Kubernetes manifest. It
// grants time for both phases with [Budget.GracePeriodSeconds], so that the
// server is not killed mid-request.
//
// # Values
//
//   - A value is a Go duration, such as 10s or 1m30s; see [Parse].
//   - Unset, empty or zero selects the default. +0, -0 and -0s are zero too.
//   - A negative value makes the phase take no time.
//   - There is no unlimited setting.
//
// # Timeline
//
// Kubernetes stops a pod in this order:
//
//	pod deleted            SIGTERM                          SIGKILL
//	| preStop hook, if any | pause | shutdown | 5s to exit  |
//	                       |<----- GracePeriodSeconds ----->|
//	|<----------- terminationGracePeriodSeconds ----------->|
package drainbudget
