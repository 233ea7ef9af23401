// Package docs runs the examples in the README and the manual, as they are typed there.
package docs
