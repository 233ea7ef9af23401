#!/bin/busybox sh
# shellcheck shell=dash
#
# PID 1 of the guest. If a step fails it exits, so the kernel panics and QEMU
# stops with no status reported.
set -eu

# Leaves the initramfs, where pivot_root is refused, for the disk.
mount_disks() {
	/bin/busybox --install -s /bin
	for module in /modules/*; do
		insmod "$module"
	done
	ip link set lo up
	hostname guest

	mkdir -p /dev /root
	mount -t devtmpfs dev /dev
	mount -t ext4 -o noinit_itable /dev/vda /root
	mount -t ext4 -o ro /dev/vdb /root/opt/glovebox/bin
	mount --move /dev /root/dev
	cd /root
	mkdir dev/pts dev/shm
	mount -t devpts -o gid=5,mode=620 devpts dev/pts
	mount -t tmpfs -o nosuid,nodev shm dev/shm
	mount -t proc -o nosuid,nodev,noexec proc proc
	mount -t sysfs -o nosuid,nodev,noexec sys sys
	mount -t cgroup2 -o nsdelegate cgroup2 sys/fs/cgroup

	# The rest is what systemd would have done.
	ln -s /proc/self/fd dev/fd
	ln -s fd/0 dev/stdin
	ln -s fd/1 dev/stdout
	ln -s fd/2 dev/stderr
	echo +cpu +memory +pids >sys/fs/cgroup/cgroup.subtree_control

	cp /init opt/init
	cat sys/firmware/qemu_fw_cfg/by_name/opt/script/raw >opt/script
	exec switch_root /root /bin/sh /opt/init run_script
}

# Sends the output to the second serial port, and the status to the third.
run_script() {
	export PATH=/opt/glovebox/bin:/usr/sbin:/usr/bin HOME=/root
	# A move or a switch of root is refused among shared mounts, so this is late.
	mount --make-rshared /

	# Through a pipe, so that programs don't take the port for a terminal.
	mkfifo /run/output
	{ stty raw <&3 && cat /run/output >&3; } 3>/dev/ttyS1 &
	relay=$!

	status=0
	setsid sh -e /opt/script </dev/null >/run/output 2>&1 || status=$?
	# What is left may hold the pipe open. This spares only our own session,
	# and fails if there is no other.
	killall5 -9 || true
	wait $relay
	echo $status >/dev/ttyS2
	echo b >/proc/sysrq-trigger
}

"${1:-mount_disks}"
