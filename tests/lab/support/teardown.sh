#!/bin/sh
# Waits until its input closes, as it does however the lab's owner ends, and then removes the lab.
# Usage: teardown.sh FOLDER. The lab's namespaces are named after the folder.
set -u
root=$1
cat >/dev/null

for file in "/run/netns/${root##*/}"-*; do
    [ -e "$file" ] || continue
    namespace=${file##*/}
    for _ in $(seq 100); do
        pids=$(ip netns pids "$namespace")
        [ -n "$pids" ] || break
        # shellcheck disable=SC2086 # one word for each process
        kill -KILL $pids 2>/dev/null
    done
    ip netns delete "$namespace"
done
umount --lazy "$root"
rmdir "$root"
