// Package artifacts tests artifacts through a real server, on a directory and on S3.
package artifacts
