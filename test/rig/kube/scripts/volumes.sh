#!/bin/sh
# Usage: volumes.sh STORE NAME...
#
# Mounts volumes under /run/volumes, making those that the directory STORE lacks.
# Boxes take turns at this: mount then reuses an image's loop device, so they share
# one file system, and the kernel frees the device when the last box ends.
set -eu

store=$1
shift
install -d -o 65532 -g 65532 "$store/shared"
mkdir -p /run/volumes/shared
mount --bind "$store/shared" /run/volumes/shared
for name; do
	# Blocks of a real volume's size, and no journal to take a share of so few.
	[ -e "$store/$name" ] || mkfs.ext4 -q -b 4096 -m 0 -O ^has_journal "$store/$name" 96M
	mkdir "/run/volumes/$name"
	mount -t ext4 -o loop "$store/$name" "/run/volumes/$name"
done
