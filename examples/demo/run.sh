#!/bin/sh
# Runs a real job in a gVisor sandbox, and then one that has to be stopped.
# GLOVEBOX names the program. The default is that of this checkout or archive, or else the PATH's.
set -eu
cd "$(dirname "$0")"
program=../../bin/glovebox
[ -x $program ] || program=glovebox
program=${GLOVEBOX:-$program}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

if [ ! -x /usr/bin/python3 ] && [ ! -x /usr/local/bin/python3 ]; then
	echo "The demo's sandbox sees this machine's /usr, which has no python3; install it." >&2
	exit 1
fi

glovebox() {
	printf '\n$ glovebox %s\n' "$*" | sed "s|$scratch/||"
	command "$program" --data-dir "$scratch/data" "$@" 2>&1
}

echo "1. A Python script reads a CSV in a sandbox, and writes a report."
glovebox run --in sales.csv --in report.py --out "$scratch/results" --show-changes -- python3 report.py
printf '\n$ cat results/report.md\n'
cat "$scratch/results/report.md"

printf '\n2. A runaway script is stopped, and Glovebox says why.\n'
status=0
glovebox run --in runaway.py --memory 256MiB -- python3 runaway.py || status=$?
echo "(exit code $status)"
[ "$status" -eq 137 ]
