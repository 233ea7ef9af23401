// Package vm runs a shell script as root in a virtual machine whose kernel has
// only cgroup v2, whatever this machine has. Start at [Run].
//
// The guest is Debian's cloud kernel and the test image, emulated by QEMU on
// two processors. It needs no KVM, and its timings mean nothing. Each run
// starts afresh, with:
//
//	/                   ext4, 8 GiB, writable; /data is empty, for the test
//	/opt/glovebox/bin   a read-only copy of [Options.Programs], first in PATH
//	/sys/fs/cgroup      cgroup2, with cpu, memory and pids enabled below the root
//	user                an account with ID 1000 and the home /home/user
//
// It has loop devices, overlayfs, user namespaces and loopback, and neither
// swap nor a network device. The script starts in the root cgroup.
//
// The package needs Debian on x86-64, qemu-system-x86 and root.
package vm
