#!/bin/sh
# Sets up the control box's network.
set -eu

ip link add cluster type bridge
ip address add 10.77.0.1/24 dev cluster
ip link set cluster up
# kube-proxy rewrites only what has a route.
ip route add 10.79.0.0/24 dev cluster
# A router says that an address is unreachable; a host would keep silent.
echo 1 >/proc/sys/net/ipv4/ip_forward
# What passes between nodes is not for this box's kube-proxy.
echo 0 >/proc/sys/net/bridge/bridge-nf-call-iptables

cat >/etc/resolv.conf <<END
nameserver 10.77.0.1
search default.svc.cluster.local svc.cluster.local cluster.local
options ndots:5
END
