// Package approvals tests approvals through the wire: a real server and real
// sandboxes, on a sealed network whose decoys show what was reached.
package approvals
