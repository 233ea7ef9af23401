// Package cluster tests what must hold across replicas and nodes, and through
// their deaths, on real programs and a real PostgreSQL.
package cluster
