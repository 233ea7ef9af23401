package config

func (s *Settings) checkMicroVM() error { return nil }

// microVMPaths returns the settings that are paths, by their dotted names.
func (s *Settings) microVMPaths() map[string]*string { return nil }
