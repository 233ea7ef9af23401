#!/bin/sh
# Usage: build.sh TARBALL <init.sh
#
# Makes the files kernel, initramfs and root.ext4 in the current directory.
# Packages are unpacked, not installed, so this machine's boot is untouched.
set -eu
tarball=$1

# In the order in which they load.
modules='virtio_ring virtio virtio_pci_legacy_dev virtio_pci_modern_dev virtio_pci
	virtio_blk rng-core virtio-rng qemu_fw_cfg loop overlay'

mkdir -p work/initramfs/bin work/initramfs/modules work/root
cd work
install -m 755 /dev/stdin initramfs/init

kernel=$(apt-cache depends linux-image-cloud-amd64 | awk '/Depends: linux-image/ { print $2 }')
apt-get download -qq "${kernel:?apt knows no cloud kernel: run apt-get update}" busybox-static
for package in *.deb; do
	dpkg -x "$package" packages
done
cp packages/boot/vmlinuz-* ../kernel

find packages -type f -path '*/bin/busybox' -exec cp {} initramfs/bin \;
order=10
for module in $modules; do
	order=$((order + 1))
	# One that is built in has no file.
	find packages -name "$module.ko*" -exec cp {} "initramfs/modules/$order-$module" \;
done
(cd initramfs && find . | bin/busybox cpio -o -H newc) >../initramfs

tar -xf "$tarball" -C root
echo '127.0.0.1 localhost guest' >root/etc/hosts
echo 'user:x:1000:1000::/home/user:/bin/sh' >>root/etc/passwd
echo 'user:x:1000:' >>root/etc/group
install -d -o 1000 -g 1000 root/home/user
install -d root/data root/opt/glovebox/bin
mkfs.ext4 -q -O ^has_journal -d root ../root.ext4 8G

cd ..
rm -r work
