// Package egress tests allowlisted egress from real sandboxes, on a sealed network.
package egress
