#!/bin/sh
# PID 1 of a box. It says "ready", and then lasts as long as its input.
set -eu

hostname "$1"
ip link set lo up

# What daemons write to unasked.
for directory in /run /var/lib /var/log; do
	mount -t tmpfs -o mode=755 tmpfs $directory
done
for directory in etc opt; do
	layers=/run/overlay/$directory
	mkdir -p $layers/upper $layers/work
	mount -t overlay -o lowerdir=/$directory,upperdir=$layers/upper,workdir=$layers/work overlay /$directory
done
rm -f /etc/hosts /etc/resolv.conf
echo "127.0.0.1 localhost $1" >/etc/hosts
echo "nameserver 127.0.0.1" >/etc/resolv.conf

# A sysfs of our own network, and cgroups whose root is the box's.
# In a user namespace the machine's can only be covered.
if grep -q 4294967295 /proc/self/uid_map; then
	umount -l /sys
fi
mount -t sysfs -o ro sysfs /sys
if grep -q '^[1-9]' /proc/self/cgroup; then
	mount -t tmpfs tmpfs /sys/fs/cgroup
	grep '^[1-9]' /proc/self/cgroup | while IFS=: read -r _ controllers _; do
		directory=/sys/fs/cgroup/${controllers#name=}
		case $controllers in name=*) controllers=none,$controllers ;; esac
		mkdir "$directory"
		mount -t cgroup -o "$controllers" cgroup "$directory"
	done
else
	mount -t cgroup2 cgroup2 /sys/fs/cgroup
	# Only a cgroup without processes hands controllers down.
	mkdir /sys/fs/cgroup/daemons
	echo 1 >/sys/fs/cgroup/daemons/cgroup.procs
	for controller in cpu cpuset io memory pids; do
		echo "+$controller" >/sys/fs/cgroup/cgroup.subtree_control
	done
fi

# These settings are the whole machine's. Those that daemons insist on become plain files.
for directory in /proc/sys/kernel /proc/sys/vm /proc/sys/fs; do
	mount --bind -o ro $directory $directory
done
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
	kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
	if [ -e "/proc/sys/${setting%=*}" ]; then
		file=$(mktemp -p /run)
		echo "${setting#*=}" >"$file"
		mount --bind "$file" "/proc/sys/${setting%=*}"
	fi
done
# In new peer groups, so nothing reaches the machine.
mount --make-rshared /

echo ready
# A shell that waits for a child also reaps orphans.
cat >/dev/null
