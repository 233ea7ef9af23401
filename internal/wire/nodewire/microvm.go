package nodewire

// MicroVM is the settings of the mechanism microvm.
type MicroVM struct {
	// Emulation runs guests without KVM, for development.
	Emulation bool `json:"emulation" yaml:"emulation"`
}

// PrepareMicroVM is the first argument that has the node's program prepare a
// kernel, print its version and exit. The data directory and a package, which
// may be empty, follow it.
const PrepareMicroVM = "prepare-microvm"
