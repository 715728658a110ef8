# Runs a step's command under busybox ash and reports its outputs. outputs.py gives the format of
# the report, and wrapping.py the meaning of the arguments.
#
# Variables have a prefix because the command inherits any that share a name with its environment.
_pw_busybox=$1 _pw_dir=$2 _pw_state=$2/$3 _pw_message=$4 _pw_report=$5 _pw_room=$6 _pw_sure=$7
_pw_keep=$8 _pw_result=$9 _pw_log=${10} _pw_after=${11} _pw_retries=${12} _pw_pause=${13}
_pw_files=${14} _pw_artifacts=${15} _pw_peers=${16}
shift 16
bb() { "$_pw_busybox" "$@"; }

# A container that depends on this one goes on when the file `ended` appears, and one that stores
# its artifacts when `done` does. Each holds the exit code.
finish() {
    trap - EXIT
    _pw_code=137
    [ -s "$_pw_state.code" ] && read -r _pw_code <"$_pw_state.code"
    [ -s "$_pw_state.ended" ] || echo "$_pw_code" >"$_pw_state.ended"
    bb mv "$_pw_state.code" "$_pw_state.done" 2>/dev/null || echo 137 >"$_pw_state.done"
    exit "$_pw_code"
}

give_up() {
    echo "$1" >"$_pw_state.code"
    finish
}

forward() {
    case $1 in INT | TERM) : >"$_pw_state.stopped" ;; esac
    until [ -s "$_pw_state.pid" ]; do bb sleep 0.01; done
    read -r _pw_pid <"$_pw_state.pid"
    kill -s "$1" "$_pw_pid" 2>/dev/null
}

# A trap ends `wait` early.
await() { while kill -0 "$1" 2>/dev/null; do wait "$1"; done; }

# Puts the image's entrypoint, if it was looked up, before the arguments, and runs them.
attempt() {
    if [ -e "$_pw_state.entrypoint" ]; then
        _pw_count=$#
        while IFS= read -r -d '' _pw_word; do set -- "$@" "$_pw_word"; done <"$_pw_state.entrypoint"
        while [ $((_pw_count -= 1)) -ge 0 ]; do
            set -- "$@" "$1"
            shift
        done
    fi
    if [ $# = 0 ]; then
        echo "neither the template nor its image has a command" >&2
        set -- "$_pw_busybox" false
    fi
    bb sh -c 'echo $$ >"$1"; shift; exec "$@"' podwake "$_pw_state.pid" "$@"
}

# Copies an output artifact to where the container that uploads it can read it.
# Arguments: gzip's level or `none`, the path's directory, its last part, the copy's path.
stage() (
    set -o pipefail
    _pw_from=$2
    # Argo cannot unpack a hard link, so an archive is made from a copy that has none.
    if [ "$1" = none ] || [ -L "$2/$3" ] || [ -n "$(bb find "$2/$3" -type f -links +1)" ]; then
        _pw_from=$4.d
        bb mkdir -p "$4.d" && bb cp -RHp "$2/$3" "$4.d/$3" || exit
        bb find "$4.d" -type f -links +1 -exec "$_pw_busybox" sh -c \
            '"$0" cp -p "$1" "$2" && "$0" mv -f "$2" "$1"' "$_pw_busybox" {} "$4.link" \;
    fi
    if [ "$1" = none ]; then
        bb chmod -R a+rX "$4.d"
    else
        bb tar -C "$_pw_from" -cf - -- "$3" | bb gzip "-$1" >"$4" && bb chmod a+r "$4"
    fi
)

field() {
    if [ -r "$1" ] && [ ! -d "$1" ]; then
        bb head -c "$_pw_keep" <"$1" | bb base64 | bb tr -d '\n'
    else
        printf %s -
    fi
}

report() {
    _pw_size=$(bb wc -c <"$_pw_state.payload")
    printf podwake1:
    if [ "$_pw_size" -gt "$_pw_sure" ]; then
        { echo; bb fold -w 4000 "$_pw_state.payload" | bb sed 's/^/podwake1>/'; echo; } >&2
        _pw_sum=$(bb sha256sum <"$_pw_state.payload")
        printf 'log %s %s' $(((_pw_size + 3999) / 4000)) "${_pw_sum%% *}"
        [ "$_pw_size" -le "$_pw_room" ] && printf ' %s' "$(bb cat "$_pw_state.payload")"
    else
        bb cat "$_pw_state.payload"
    fi
    printf .
}

trap finish EXIT
trap 'give_up 143' TERM
for _pw_other in $_pw_after; do
    until [ -s "$_pw_dir/$_pw_other.ended" ]; do bb sleep 0.1; done
    if [ "$(bb cat "$_pw_dir/$_pw_other.ended")" != 0 ]; then
        echo "dependency $_pw_other failed" >"$_pw_message"
        give_up 64
    fi
done

for _pw_signal in HUP INT QUIT TERM USR1 USR2 WINCH; do
    trap "forward $_pw_signal" "$_pw_signal"
done

# The command's stdout is descriptor 3, and its stderr is 5.
exec 3>&1 5>&2
_pw_copies= _pw_tees= _pw_readers=
if [ "$_pw_log" = 1 ]; then
    _pw_copies=$_pw_state.log
    : >"$_pw_state.log"
    bb chmod a+r "$_pw_state.log"
    bb mkfifo "$_pw_state.stderr"
    "$_pw_busybox" tee -a "$_pw_state.log" <"$_pw_state.stderr" >&2 &
    _pw_tees=$!
fi
if [ "$_pw_result" = 1 ]; then
    _pw_copies="$_pw_copies $_pw_state.copy"
    bb mkfifo "$_pw_state.copy"
    {
        bb head -c "$_pw_keep" >"$_pw_state.result" || bb rm -f "$_pw_state.result"
        bb cat >/dev/null
    } <"$_pw_state.copy" &
    _pw_readers=$!
fi
if [ -n "$_pw_copies" ]; then
    bb mkfifo "$_pw_state.stdout"
    "$_pw_busybox" tee -a $_pw_copies <"$_pw_state.stdout" &
    _pw_tees="$_pw_tees $!"
    exec 3>"$_pw_state.stdout"
fi
[ "$_pw_log" = 1 ] && exec 5>"$_pw_state.stderr"

# Traps do not run during a foreground command, and `&` would make the command ignore INT and QUIT.
# A process substitution has neither fault; its pipe closes when the command has ended.
exec 4< <(
    shift $((_pw_files + 4 * _pw_artifacts))
    while :; do
        attempt "$@" >&3 2>&5 3>&- 5>&-
        _pw_code=$?
        [ "$_pw_code" = 0 ] || [ $((_pw_retries -= 1)) -lt 0 ] && break
        [ -e "$_pw_state.stopped" ] || bb sleep "$_pw_pause"
        [ -e "$_pw_state.stopped" ] && break
    done
    echo "$_pw_code" >"$_pw_state.code"
) 3>&- 5>&-
bb cat <&4 &
await $!

if [ -n "$_pw_tees" ]; then
    # A process that the command left behind may hold its output open for ever.
    { bb sleep 5; kill $_pw_tees; } >/dev/null 2>&1 &
    _pw_timer=$!
    for _pw_other in $_pw_tees $_pw_readers; do await "$_pw_other"; done
    kill "$_pw_timer" 2>/dev/null
fi

if [ -n "$_pw_peers" ]; then
    { bb cat "$_pw_state.code" || echo 137; } >"$_pw_state.ended"
    for _pw_other in $_pw_peers; do
        until [ -s "$_pw_dir/$_pw_other.ended" ] || [ -e "$_pw_state.stopped" ]; do bb sleep 0.1; done
    done
fi

case $_pw_report in
never) finish ;;
success) [ "$(bb cat "$_pw_state.code")" = 0 ] || finish ;;
esac

# On a full disk nothing is reported, rather than part of a value.
(
    set -o pipefail
    field "$_pw_state.result" || exit
    while [ $((_pw_files -= 1)) -ge 0 ]; do
        printf , && field "$1" || exit
        shift
    done
    while [ $((_pw_artifacts -= 1)) -ge 0 ]; do
        if [ ! -e "$2/$3" ]; then
            printf ,-
        elif stage "$1" "$2" "$3" "$4" >&2 && : >"$4.ready"; then
            printf ,
        else
            printf ,/
        fi || exit
        shift 4
    done
) >"$_pw_state.payload" && report >"$_pw_message"
