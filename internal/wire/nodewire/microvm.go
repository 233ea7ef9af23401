package nodewire

// MicroVM is the settings of the mechanism microvm.
type MicroVM struct {
	// Emulation runs guests without KVM, for development.
	Emulation bool `json:"emulation" yaml:"emulation"`
}
