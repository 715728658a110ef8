# The start of every helper container's script. Arguments: busybox's directory, the termination
# file, and commands, each as its number of words and then the words. helpers.py writes them.
#
# What a workflow says arrives only as such words, so it is never parsed as shell code.
set -o pipefail
PATH=$1:$PATH:/ko-app:/
message=$2 subject=
shift 2
mkdir -p "$HOME"

commands() {
    while [ $# -gt 0 ]; do
        local count=$1 words= index=0
        shift
        while [ $((index += 1)) -le "$count" ]; do words="$words \"\${$index}\""; done
        eval "$words"
        shift "$count"
    done
}

# Runs commands with settings of their own, and names `$1` in their errors.
about() {
    (
        subject="$1: "
        shift
        commands "$@"
    ) || exit
}

fail() {
    printf '%s%s' "$subject" "$1" | head -c 1000 | tee "$message" >&2
    echo >&2
    exit 1
}

try() {
    "$@" 2>"$HOME/stderr"
    code=$?
    cat "$HOME/stderr" >&2
    return "$code"
}

failed() { fail "$(grep -iE -m 1 'error|fatal' "$HOME/stderr" || tail -n 1 "$HOME/stderr")"; }

run() { try "$@" || failed; }

# Ends the present `about` if there is no such file. A link could lead to this container's secrets.
only_if() { [ -f "$1" ] && [ ! -L "$1" ] || exit 0; }

# The step can write where its outputs are staged, and so could put such a link in their path.
no_links() { [ "$(realpath "$1")" = "$1" ] || fail "its staged copy is missing, or is a link"; }

# Writes the file `$1` from pieces of text.
put() {
    local file=$1
    shift
    printf %s "$@" >"$file" || fail "cannot write $file"
}

# The value of the variable `$1`, without the line end that `echo | base64` leaves in a Secret.
trimmed() { eval "printf %s \"\$$1\"" | sed 's/\r$//'; }

secret() { export "$1=$(trimmed "$2")"; }

secret_file() { (umask 077 && printf '%s\n' "$(trimmed "$2")" >"$1"); }

# Waits until the wrappers of these containers have finished. If the pod is stopped meanwhile, it
# goes on for the grace period, unless nothing has run.
wait_for() {
    local state stopped=
    trap 'stopped=1' TERM
    for state; do
        until [ -e "$state.done" ]; do
            [ -n "$stopped" ] && [ ! -e "$state.pid" ] && exit 143
            sleep 0.1
        done
    done
}
