package sandbox

// Pod is the part of a spec that only the mechanism kubernetes reads.
type Pod struct {
	// Repository is where the cluster pulls the image's digest from.
	Repository   string   `json:"repository"`
	RuntimeClass string   `json:"runtime_class"`
	NodePool     string   `json:"node_pool"`
	GPUs         int64    `json:"gpus"`
	Requests     Requests `json:"requests"`
	// SharedVolume says that a persistent volume is a folder among others, and not a claim of its own.
	SharedVolume bool `json:"shared_volume"`
}

// Requests are what the cluster's scheduler sets aside for a sandbox. Zero means the limit.
type Requests struct {
	CPUMillicores int64 `json:"cpu_millicores,omitempty" yaml:"cpu_millicores"`
	MemoryBytes   Bytes `json:"memory_bytes,omitempty" yaml:"memory_bytes"`
}

// Validate refuses a request above its limit. The message begins with its name.
func (r Requests) Validate(limits Limits) error {
	return firstError(
		namedLimit{"cpu_millicores", r.CPUMillicores, false}.checkRange(0, limits.CPUMillicores),
		namedLimit{"memory_bytes", int64(r.MemoryBytes), true}.checkRange(0, int64(limits.MemoryBytes)),
	)
}
