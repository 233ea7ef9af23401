#!/bin/sh
# Empties each released volume, and offers it again.
set -eu

mkdir /run/recycled
# The API server ends every watch in time.
while :; do
	kubectl get persistentvolumes --watch --output 'jsonpath={.metadata.name} {.status.phase} {.spec.claimRef.uid}{"\n"}' |
		while read -r name phase claim; do
			volume=/run/volumes/$name
			# A late report of the same release must not cost the next claim its files.
			if [ "$phase" != Released ] || [ -z "$claim" ] || [ ! -d "$volume" ] || [ -e "/run/recycled/$claim" ]; then
				continue
			fi
			touch "/run/recycled/$claim"
			find "$volume" -mindepth 1 -delete
			chmod 00755 "$volume"
			if [ "$name" = shared ]; then
				chown 65532:65532 "$volume"
			else
				chown 0:0 "$volume"
				mkdir -m 700 "$volume/lost+found"
			fi
			kubectl patch persistentvolume "$name" --patch '{"spec": {"claimRef": null}}'
		done
	sleep 1
done
