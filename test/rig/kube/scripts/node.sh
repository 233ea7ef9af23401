#!/bin/sh
# Usage: node.sh NUMBER DISK
#
# Sets up the network of node 1 or 2, and keeps its images and pods in the directory DISK.
set -eu

other=$((3 - $1))
ip address add "10.77.0.1$1/24" dev eth0
ip link set eth0 up
ip route add default via 10.77.0.1
ip route add "10.78.$other.0/24" via "10.77.0.1$other"
# Each pod has a routed link of its own, so Services and policies apply without the
# kernel's bridge filter. What is for no pod would circle between here and the router.
ip route add unreachable "10.78.$1.0/24"
echo 1 >/proc/sys/net/ipv4/ip_forward
echo "nameserver 10.77.0.1" >/etc/resolv.conf

mkdir -p "$2"
mount --bind "$2" /var/lib
# In a peer group of its own, or each pod's mounts would show under DISK as well.
mount --make-private /var/lib
mount --make-shared /var/lib
