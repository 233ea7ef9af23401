// Package microvm tests what only the mechanism microvm has, behind the build tag integration.
package microvm
