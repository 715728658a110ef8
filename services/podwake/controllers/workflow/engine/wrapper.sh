# Runs a step's command under busybox ash and reports its outputs; outputs.py gives the format.
# Arguments: directory, termination file, room in it, bytes kept of each output, whether stdout is
# an output, number of files, the files, the command.
#
# This text is a container's argument, in which the kubelet would halve a doubled dollar sign.
# Variables have a prefix because the command inherits any that share a name with its environment.
_pw_dir=$1 _pw_message=$2 _pw_room=$3 _pw_keep=$4 _pw_result=$5 _pw_files=$6
shift 6
bb() { "$_pw_dir/busybox" "$@"; }

forward() {
    until [ -s "$_pw_dir/pid" ]; do bb sleep 0.01; done
    read -r _pw_pid <"$_pw_dir/pid"
    kill -s "$1" "$_pw_pid" 2>/dev/null
}

# A trap ends `wait` early.
await() { while kill -0 "$1" 2>/dev/null; do wait "$1"; done; }

field() {
    if [ -r "$1" ] && [ ! -d "$1" ]; then
        bb head -c "$_pw_keep" <"$1" | bb base64 | bb tr -d '\n'
    else
        printf %s -
    fi
}

for _pw_signal in HUP INT QUIT TERM USR1 USR2 WINCH; do
    trap "forward $_pw_signal" "$_pw_signal"
done

if [ "$_pw_result" = 1 ]; then
    bb mkfifo "$_pw_dir/stdout" "$_pw_dir/copy"
    "$_pw_dir/busybox" tee "$_pw_dir/copy" <"$_pw_dir/stdout" &
    _pw_tee=$!
    {
        bb head -c "$_pw_keep" >"$_pw_dir/result" || bb rm -f "$_pw_dir/result"
        bb cat >/dev/null
    } <"$_pw_dir/copy" &
    _pw_capture=$!
    exec 3>"$_pw_dir/stdout"
else
    exec 3>&1
fi

# Traps do not run during a foreground command, and `&` would make the command ignore INT and QUIT.
# A process substitution has neither fault; its pipe closes when the command has ended.
exec 4< <(
    shift "$_pw_files"
    bb sh -c 'echo ${$} >"$1"; shift; exec "$@"' podwake "$_pw_dir/pid" "$@" >&3 3>&-
    echo $? >"$_pw_dir/code"
) 3>&-
bb cat <&4 &
await $!

if [ "$_pw_result" = 1 ]; then
    # A process that the command left behind may hold stdout open for ever.
    { bb sleep 5; kill "$_pw_tee"; } >/dev/null 2>&1 &
    _pw_timer=$!
    await "$_pw_capture"
    kill "$_pw_timer" 2>/dev/null
fi

# On a full disk nothing is reported, rather than part of a value.
(
    set -o pipefail
    field "$_pw_dir/result" || exit
    while [ "$_pw_files" -gt 0 ]; do
        printf , && field "$1" || exit
        shift
        _pw_files=$((_pw_files - 1))
    done
) >"$_pw_dir/payload" && {
    _pw_size=$(bb wc -c <"$_pw_dir/payload")
    if [ "$_pw_size" -le "$_pw_room" ]; then
        printf 'podwake1:%s.' "$(bb cat "$_pw_dir/payload")"
    else
        { echo; bb fold -w 4000 "$_pw_dir/payload" | bb sed 's/^/podwake1>/'; echo; } >&2
        _pw_sum=$(bb sha256sum <"$_pw_dir/payload")
        printf 'podwake1:log %s %s.' $(((_pw_size + 3999) / 4000)) "${_pw_sum%% *}"
    fi >"$_pw_message"
}

_pw_code=137
[ -s "$_pw_dir/code" ] && read -r _pw_code <"$_pw_dir/code"
exit "$_pw_code"
