#!/bin/sh
# Usage: attach.sh NUMBER
#
# Attaches a node's link to the control box's network.
set -eu

ip link set "n$1" master cluster up
ip route add "10.78.$1.0/24" via "10.77.0.1$1"
