# Turns what was fetched for an input artifact into the artifact. `$work/item` is the download.

begin() {
    work=$1 optional=$2
    run mkdir -p "$work"
}

missing() {
    [ "$optional" = 1 ] || fail "not found"
    exit 0
}

is_tarball() { [ -n "$(gunzip -c <"$1" 2>/dev/null | tar -t 2>/dev/null | head -n 1)" ]; }

leaves() { fail "the archive has an entry or a link that leads out of its folder"; }

# Busybox already drops the unsafe start of a name, and makes unsafe links last. The checks here
# refuse such an archive instead.
untar() {
    tar -tvzf "$work/item" >"$work/entries" 2>"$HOME/stderr" || failed
    grep -q '\.\.' "$HOME/stderr" && leaves
    grep -qE '^l.* -> /|^[^l].* -> (/|(.*/)?\.\./)' "$work/entries" && leaves
    grep -q '^[bc]' "$work/entries" && fail "the archive holds a device"
    run tar -xzof "$work/item" -C "$work/all"
}

links_stay_in() {
    local root link target
    root=$(realpath "$1")
    find "$1" -type l -print0 | while IFS= read -r -d '' link; do
        target=$(readlink "$link")
        case /$target/ in
        //*) exit 1 ;;
        */../*) case $(readlink -f "$link")/ in "$root"/*) ;; *) exit 1 ;; esac ;;
        esac
    done
}

# `$1` is tar, zip, or detect for a download that is unpacked only if it is a gzipped tar.
unpack() {
    [ -f "$work/item" ] || return 0
    [ "$1" = detect ] && ! is_tarball "$work/item" && return 0
    mkdir "$work/all"
    if [ "$1" = zip ]; then run unzip -qo "$work/item" -d "$work/all"; else untar; fi
    rm "$work/item"
    # An archive of one file or directory stands for that file or directory.
    if [ "$(find "$work/all" -mindepth 1 -maxdepth 1 -exec echo \; | wc -l)" = 1 ]; then
        run find "$work/all" -mindepth 1 -maxdepth 1 -exec mv {} "$work/item" \;
    else
        run mv "$work/all" "$work/item"
    fi
    [ ! -L "$work/item" ] && links_stay_in "$work/item" || leaves
}

place() {
    run mkdir -p "$(dirname "$1")"
    if [ -d "$1" ] && [ -d "$work/item" ]; then
        run cp -a "$work/item/." "$1"
    else
        run mv -fT "$work/item" "$1"
    fi
    rm -rf "$work"
}
