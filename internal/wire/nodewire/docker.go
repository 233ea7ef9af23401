package nodewire

// Docker is the settings of the mechanism docker.
type Docker struct {
	// Socket is the path of the daemon's Unix socket.
	Socket string `json:"socket" yaml:"socket"`
}
