// Package tools is what a model can call.
package tools

// Pipeline serves every call.
type Pipeline struct{}
