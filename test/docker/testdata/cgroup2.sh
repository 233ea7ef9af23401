#!/bin/sh
# Runs in a virtual machine, with the daemon's command as its arguments.
cp -a /opt/glovebox/bin/docker/usr/lib/x86_64-linux-gnu /usr/lib
"$@" >/dev/null 2>&1 &
until glovebox doctor --mechanism docker >/tmp/doctor 2>&1; do
	if ! kill -0 $! || ! grep -q 'finds no daemon\|answer as Docker' /tmp/doctor; then
		cat /tmp/doctor
		exit 1
	fi
	sleep 1
done

try() {
	name=$1
	shift
	glovebox run --mechanism docker --json "$@" 2>/dev/null |
		python3 -c 'import json, sys; r = json.load(sys.stdin); print(sys.argv[1], r["killed_by"], r["stdout"].strip())' "$name:"
}
try allocator --memory 64MiB -- python3 -uc 'import time; print("start"); b = b"x" * (100 << 20); time.sleep(60)'
# shellcheck disable=SC2016 # The sandbox expands it.
try forks --pids 16 -- sh -c 'echo start; for i in $(seq 30); do sleep 60 & done; wait'
try quota --cpu 500m -- cat /sys/fs/cgroup/cpu.max
