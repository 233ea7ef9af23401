// Package docker tests what only the mechanism docker has, behind the build tag integration.
package docker
