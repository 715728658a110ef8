# Git. Credentials are in the environment or in $HOME, so the clone does not keep them.
export GIT_ALLOW_PROTOCOL=http:https:ssh:git GIT_TERMINAL_PROMPT=0

# The password goes only to the server in $ORIGIN, since a submodule can name any other.
git() {
    local answer='!f() { printf "username=%s\npassword=%s\n" "$LOGIN" "$PASSWORD"; }; f'
    [ -n "$ORIGIN" ] && set -- -c "credential.$ORIGIN.helper=$answer" "$@"
    command git -c advice.detachedHead=false -c credential.helper= "$@"
}

in_clone() { run git -C "$work/item" "$@"; }

commit_of() { git -C "$work/item" rev-parse --quiet --verify --end-of-options "$1^{commit}"; }

# Arguments: a branch, tag, commit or ref, and options for fetching it if the clone lacks it.
check_out() {
    local revision=$1 commit
    shift
    if ! commit=$(commit_of "$revision" || commit_of "origin/$revision"); then
        in_clone fetch --quiet "$@" -- origin "$revision"
        commit=FETCH_HEAD
    fi
    in_clone checkout --quiet --detach "$commit"
}
