// Package packages installs Glovebox in each way that the manual offers, outside the
// checkout, and runs the demo's job from there.
package packages
