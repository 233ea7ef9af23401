// Package console uses the web console in Chromium, by keyboard alone, on a real server.
package console
