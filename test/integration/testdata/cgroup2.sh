#!/bin/sh
# Runs as root in a machine that has only cgroup v2. Prints a line for each
# check, which cgroup2_test.go compares with what it expects.
set -eu
cgroups=/sys/fs/cgroup
cd /tmp

# as runs a command as whoever is being tested, in that user's cgroup.
as() { "$@"; }
data=/data/root

gaps() { as glovebox --data-dir "$data" doctor | awk '$1 != "ok" && $1 != "fix:" { printf " %s", $2 }'; }
ending() {
	as glovebox --data-dir "$data" run --json "$@" 2> stderr |
		python3 -c 'import json, sys; r = json.load(sys.stdin); print(r["killed_by"] or r["exit_code"], r["stdout"].strip())' ||
		cat stderr
}
trees() { find "$cgroups" -name 'glovebox-node-*' | wc -l; }
await() {
	for _ in $(seq 600); do
		if "$@"; then return; fi
		sleep .1
	done
	echo "gave up waiting for $*"
}

check_limits() {
	echo "gaps:$(gaps)"
	echo "allocator: $(ending --memory 64MiB -- python3 -uc 'import time; print("start"); b = b"x" * (200 << 20); time.sleep(60)')"
	# Pipe buffers are gVisor's own memory, which only the host's limit sees.
	echo "hidden memory: $(ending --memory 32MiB --pids 8 --disk 1MiB --inodes 9 -- python3 -uc '
import fcntl, os
print("start")
for _ in range(400):
    r, w = os.pipe(); fcntl.fcntl(w, fcntl.F_SETPIPE_SZ, 1 << 20); os.write(w, b"x" * (1 << 20))')"
	# shellcheck disable=SC2016 # The sandbox's shell expands it.
	echo "forks: $(ending --pids 8 -- sh -c 'echo start; for i in $(seq 30); do sleep 60 & done; wait')"
	echo "disk: $(ending --disk 4MiB -- sh -c 'echo start; head -c 20M /dev/zero > f')"

	rm -f begun
	as glovebox --data-dir "$data" run --cpu 250m --memory 64MiB --pids 8 --timeout 2m -- sh -c 'echo begun; while :; do :; done' > begun 2>&1 &
	await grep -q begun begun
	group=$(find "$cgroups" -path '*/glovebox-node-*/sandbox-*' -prune)
	await grep -q '^nr_throttled [1-9]' "$group/cpu.stat"
	echo "host limits: $(cat "$group/cpu.max"), $(cat "$group/pids.max") tasks, swap $(cat "$group/memory.swap.max")"
	# Every process is in the cgroup, so it has a parent that is the node.
	kill -KILL "$(ps -o ppid= -p "$(sort -n "$group/cgroup.procs" | head -1)")"
	wait
	await grep -q 'populated 0' "$group/cgroup.events"
	echo "after SIGKILL: $(trees) tree"
	echo "next run: $(ending -- echo hi)"
	echo "left: $(trees) trees, $(find "$data/nodes" -mindepth 1 | wc -l) files, $(losetup -a | wc -l) loop devices"
}

echo "== root"
check_limits

as() {
	sh -c 'echo $$ > "$1/cgroup.procs"; shift; exec "$@"' sh "$scope" setpriv --reuid user --regid user --clear-groups "$@"
}
data=/home/user/data

echo "== a user with a delegated cgroup"
scope=$cgroups/delegated
mkdir "$scope"
chown user "$scope" "$scope/cgroup.procs" "$scope/cgroup.subtree_control" "$scope/cgroup.threads"
# The first node moves its neighbours to a leaf, where later commands must start.
as glovebox --data-dir "$data" run -- true
scope=$scope/glovebox-host
check_limits

echo "== a user without one"
scope=$cgroups/plain
mkdir "$scope"
echo "gaps:$(gaps)"
echo "run: $(ending -- echo hi)"
