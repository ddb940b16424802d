# shellcheck shell=sh disable=SC2154
#
# Finds or receives the agent, and runs it. bootstrap.rs defines these before it:
#   marker   prefixes each reply to the head
#   action   "serve", "clean" or "ping"
#   address  this host's address on a stdin shared with other hosts, or nothing
#   choose   sets agent, size and sum for an architecture, or fails
#   receive  copies the agent from stdin to stdout, and may use the command in $copy
#
# Each process costs a millisecond or two on every host, so the common path starts few.
#
# The script is sent as one line, in single quotes, through any login shell. So each statement ends
# in a semicolon, and there is no single quote, exclamation mark or backslash.

reply() { echo; echo "$marker $*"; };
fail() { reply "$@"; exit 1; };

# All later paths are relative, so nobody can swap the directory once it has been checked.
enter() { [ -L "$1" ] && return 1; cd "$1" && [ -O . ]; };

intact() { [ -L "$1" ] && return 1; [ -f "$1" ] && [ -O "$1" ] && [ "$(cksum <"$1")" = "$sum $size" ]; };
usable() { intact "$1" && "./$1" version >/dev/null; };

# The agent is sent only once, so a directory is tested first. The agent overwrites the zeros.
has_room() {
    why="is not writable"; true >"$part" && chmod 700 "$part" || return;
    why="is full"; echo exit >"$part" || return;
    why="is mounted noexec"; "./$part" || return;
    why="is full";
    # head copies in blocks of a few kilobytes, which costs more CPU, but not every dd has these flags.
    for copy in "dd bs=64k count=$size iflag=fullblock,count_bytes status=none" "head -c $size"; do
        $copy </dev/zero >"$part" && return;
    done;
    return 1;
};

try_dir() {
    dir=$1; made=; why="cannot be created";
    [ -d "$dir" ] || { mkdir -m 700 "$dir" && made=yes; };
    [ -e "$dir" ] && why="is read-only or not private";
    if enter "$dir" && { [ -n "$made" ] || chmod 700 .; }; then
        [ "$action" = serve ] && usable "$agent" && cached=yes && return;
        has_room && return;
        rm -f "$part";
    fi;
    tried="$tried${tried:+, }$dir $why";
    return 1;
};

fallback_dirs() { user=$(id -u); echo "/tmp/fabtop-$user /var/tmp/fabtop-$user /dev/shm/fabtop-$user"; };

find_dir() {
    [ -d "$cache" ] || mkdir -m 700 "$cache";
    try_dir "$cache/fabtop" && return;
    for fallback in $(fallback_dirs); do try_dir "$fallback" && return; done;
    return 1;
};

# Hosts that share a home directory may be running the agent there, so a good one is never replaced.
install_agent() {
    ln "$part" "$agent" 2>/dev/null || usable "$agent" || mv -f "$part" "$agent";
    rm -f "$part";
};

# A recent partial upload may belong to a host that shares the directory.
remove_agents() {
    for dir in "$cache/fabtop" $(fallback_dirs); do
        { enter "$dir" && chmod 700 .; } 2>/dev/null || continue;
        rm -f fabtop-agent-* || left=yes;
        find . -name "part-*" -mmin +10 -exec rm -f {} + 2>/dev/null;
        cd / && rmdir "$dir" 2>/dev/null;
    done;
};

reply ready "$SLURMD_NODENAME";
[ "$action" = ping ] && exit;
path=$PATH; PATH=$PATH:/usr/bin:/bin;
cached=; tried=; left=; part=part-$marker$address;
arch=$(uname -m); cache=${HOME:-/dev/null}/.cache;

choose "$arch" || fail no-agent "$arch";
find_dir 2>/dev/null || fail no-directory "$tried";
if [ -z "$cached" ]; then
    reply send "$arch";
    receive 1<>"$part";
    intact "$part" || { rm -f "$part"; fail damaged "$dir"; };
    "./$part" version >/dev/null || { rm -f "$part"; fail broken "$arch"; };
fi;

if [ "$action" = clean ]; then
    "./$part" clean || left=yes;
    rm -f "$part";
    remove_agents;
    [ -z "$left" ] || fail not-cleaned;
    reply cleaned;
    exit;
fi;

[ -n "$cached" ] || install_agent;
reply starting;
PATH=$path;
exec "./$agent" serve ${address:+"$address"};
