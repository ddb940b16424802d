#!/bin/sh
# Gives a node its own name, accounts and scratch folders, and then keeps its namespaces open.
# Usage: node.sh NAME NODE_FOLDER HOMES_FOLDER, inside the new namespaces.
set -eu
echo "$1" >/proc/sys/kernel/hostname
cd "$2"
mkdir -m 1777 tmp var-tmp shm
cat >fstab <<FSTAB
$2/tmp /tmp none bind
$2/var-tmp /var/tmp none bind
$2/shm /dev/shm none bind
$2/bin /usr/local/bin none bind
$2/hosts /etc/hosts none bind
$2/passwd /etc/passwd none bind
$2/shadow /etc/shadow none bind
$2/group /etc/group none bind
$3 /home none bind
FSTAB
mount --all --fstab fstab
echo ready
exec sleep infinity
