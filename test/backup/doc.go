// Package backup backs up real servers while they run, and serves from what is restored.
package backup
