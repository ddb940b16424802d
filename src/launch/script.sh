# shellcheck shell=sh disable=SC2154
#
# Finds or receives the agent, and runs it. script.rs defines these before it:
#   mark     starts each line that is meant for the head
#   errand   "serve", "clean" or "answer"
#   address  this host's address on a shared line, or nothing
#   choose   sets agent, size and sum for an architecture, or fails
#   receive  copies the agent from stdin to stdout
#
# Each program that it starts costs a millisecond or two on every host, so the usual way starts few.
#
# It travels as one line, in single quotes, through any login shell. So each statement ends in a
# semicolon, and there is no single quote, exclamation mark or backslash.

say() { echo; echo "$mark $*"; };
give_up() { say "$@"; exit 1; };

# All later paths are relative, so nobody can swap the folder once it has been checked.
enter() { [ -L "$1" ] && return 1; cd "$1" && [ -O . ]; };

intact() { [ -L "$1" ] && return 1; [ -f "$1" ] && [ -O "$1" ] && [ "$(cksum <"$1")" = "$sum $size" ]; };
usable() { intact "$1" && "./$1" version >/dev/null; };

# The agent is sent only once, so a folder must first show that it can take it. It is written over the zeros.
can_take() {
    why="cannot be written"; true >"$part" && chmod 700 "$part" || return;
    why="is full"; echo exit >"$part" || return;
    why="allows no programs"; "./$part" || return;
    why="is full"; head -c "$size" /dev/zero >"$part";
};

try_folder() {
    folder=$1; made=; why="cannot be made";
    [ -d "$folder" ] || { mkdir -m 700 "$folder" && made=yes; };
    [ -e "$folder" ] && why="is read-only or not private";
    if enter "$folder" && { [ -n "$made" ] || chmod 700 .; }; then
        [ "$errand" = serve ] && usable "$agent" && cached=yes && return;
        can_take && return;
        rm -f "$part";
    fi;
    tried="$tried${tried:+, }$folder $why";
    return 1;
};

spare_folders() { user=$(id -u); echo "/tmp/fabtop-$user /var/tmp/fabtop-$user /dev/shm/fabtop-$user"; };

find_folder() {
    [ -d "$cache" ] || mkdir -m 700 "$cache";
    try_folder "$cache/fabtop" && return;
    for spare in $(spare_folders); do try_folder "$spare" && return; done;
    return 1;
};

# Hosts that share a home folder may be running the agent there, so a good one is never replaced.
install_agent() {
    ln "$part" "$agent" 2>/dev/null || usable "$agent" || mv -f "$part" "$agent";
    rm -f "$part";
};

# A young part may belong to a host that shares the folder.
remove_agents() {
    for folder in "$cache/fabtop" $(spare_folders); do
        { enter "$folder" && chmod 700 .; } 2>/dev/null || continue;
        rm -f fabtop-agent-* || left=yes;
        find . -name "part-*" -mmin +10 -exec rm -f {} + 2>/dev/null;
        cd / && rmdir "$folder" 2>/dev/null;
    done;
};

say here "$SLURMD_NODENAME";
[ "$errand" = answer ] && exit;
path=$PATH; PATH=$PATH:/usr/bin:/bin;
cached=; tried=; left=; part=part-$mark$address;
arch=$(uname -m); cache=${HOME:-/dev/null}/.cache;

choose "$arch" || give_up foreign "$arch";
find_folder 2>/dev/null || give_up nowhere "$tried";
if [ -z "$cached" ]; then
    say send "$arch";
    receive 1<>"$part";
    intact "$part" || { rm -f "$part"; give_up damaged "$folder"; };
    "./$part" version >/dev/null || { rm -f "$part"; give_up broken "$arch"; };
fi;

if [ "$errand" = clean ]; then
    "./$part" clean || left=yes;
    rm -f "$part";
    remove_agents;
    [ -z "$left" ] || give_up unclean;
    say cleaned;
    exit;
fi;

[ -n "$cached" ] || install_agent;
say starting;
PATH=$path;
exec "./$agent" serve ${address:+"$address"};
