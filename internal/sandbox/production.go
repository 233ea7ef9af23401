package sandbox

import "fmt"

// Production names the setting that rules out development sandboxes, with its
// value, as in `auth_mode is "token"`. Empty means that no setting does.
type Production string

// Check refuses, with [ErrRejected], a node or an image that is only fit for
// development. It is made at start-up, and again at each provision.
func (p Production) Check(node Description, image Digest) error {
	switch {
	case p == "":
		return nil
	case !node.Mechanism.IsolatesKernel():
		return ErrRejected.Errorf("%s and mechanism is %q, which gives a sandbox no kernel of its own; set mechanism to %q", p, node.Mechanism, GVisor)
	case node.Emulated:
		return ErrRejected.Errorf("%s and microvm.emulation is true, which is no hardware boundary; remove it, and use a host with KVM", p)
	case image == HostImage:
		return ErrRejected.Errorf("%s and image is %q, which shows this machine's /usr to sandboxes; pull or import an image, and name it", p, image)
	case len(node.Gaps) > 0:
		return ErrRejected.Errorf("%s, and this host can't enforce %s; %s", p, node.Gaps[0].Limit, node.Gaps[0].Fix)
	case node.Rootless:
		return ErrRejected.Errorf("%s, and the node has no root on this host; run it as root", p)
	}
	return nil
}

// Caution returns what someone who relies on a node's isolation must be told, if anything.
func (d Description) Caution() string {
	switch {
	case !d.Mechanism.IsolatesKernel():
		return fmt.Sprintf("the mechanism %s is for development: it gives a sandbox no kernel of its own", d.Mechanism)
	case d.Emulated:
		return "microvm.emulation is for development: it is slow, and no hardware boundary"
	}
	return ""
}
