#!/bin/bash
# Usage: deb.sh DIST IMAGE
#
# Installs the package in an overlay of this machine, uses it, and removes it.
# Run it in a mount namespace of its own, from an empty directory.
set -euo pipefail

if [ "${1-}" != inside ]; then
	mount -t tmpfs none "$PWD"
	cd "$PWD"
	mkdir upper work root
	mount -t overlay none -o "lowerdir=/,upperdir=$PWD/upper,workdir=$PWD/work" root
	for shared in dev proc sys; do mount --rbind "/$shared" "root/$shared"; done
	for own in run tmp var/lib/glovebox; do mkdir -p "root/$own" && mount -t tmpfs none "root/$own"; done
	cp "$0" "$1"/*.deb root/tmp
	cp "$2" root/tmp/image.tar
	# Not chroot, under which gVisor can't make its namespaces.
	mkdir root/tmp/old
	status=0
	unshare --mount sh -ec 'cd root; pivot_root . tmp/old; umount -l /tmp/old; cd /; exec bash /tmp/deb.sh inside' || status=$?
	top=$PWD
	cd /
	umount -l "$top"
	exit "$status"
fi

dpkg --install /tmp/*.deb
if systemd-analyze verify /lib/systemd/system/glovebox*.service 2>&1 | grep glovebox; then exit 1; fi
echo "user: $(id -nu glovebox)"
/usr/share/doc/glovebox/examples/demo/run.sh
grep -q __start_glovebox /usr/share/bash-completion/completions/glovebox
echo "completes: $(glovebox __completeNoDesc sandb 2>/dev/null | head -1)"

glovebox image import --name base /tmp/image.tar
GLOVEBOX_API_KEY=$(glovebox key create --config /etc/glovebox/glovebox.yaml --tenant acme --scope admin)
export GLOVEBOX_API_KEY
read -ra start < <(sed -n 's/^ExecStart=//p' /lib/systemd/system/glovebox.service)
"${start[@]}" &
curl -s --retry 30 --retry-connrefused --retry-delay 1 localhost:7070/health/ready
echo "served: $(glovebox sandbox exec conversation/first -- python3 -c 'print(6 * 7)')"
kill $!
wait $!

dpkg --purge glovebox
test ! -e /usr/bin/glovebox -a ! -e /etc/glovebox/glovebox.yaml -a -e /var/lib/glovebox/glovebox.db
echo "removed, with the data kept"
