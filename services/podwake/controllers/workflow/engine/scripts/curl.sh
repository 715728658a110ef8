# HTTP. Headers go through a file, so that secrets are not among a process's arguments.

no_headers() { (umask 077 && : >"$HOME/headers"); }

# To curl, `Name:` removes a header and `Name;` sends it empty.
header() {
    if [ -n "$2" ]; then printf '%s: %s\n' "$1" "$2"; else printf '%s;\n' "$1"; fi >>"$HOME/headers"
}

secret_header() { header "$1" "$(trimmed "$2" | tr -d '\n')"; }

basic_auth() {
    local pair
    pair="$(trimmed "$1"):$(trimmed "$2")"
    header Authorization "Basic $(printf %s "$pair" | base64 | tr -d '\n')"
}

# Arguments: the URL, and curl's options. Sets `status`.
request() {
    local url=$1
    shift
    try curl --disable --silent --show-error --globoff --location --proto =http,https \
        --proto-redir =http,https --header "@$HOME/headers" --write-out '%{http_code}' \
        "$@" --url "$url" >"$HOME/status" || failed
    status=$(cat "$HOME/status")
}

decode() { run base64 -d "$1" >"$1.bytes" && mv "$1.bytes" "$1"; }

expect_2xx() { case $status in 2??) ;; *) fail "received non-2xx response code: $status" ;; esac }

download() {
    : >"$work/item"
    request "$@" --retry 3 --output "$work/item"
    [ "$status" = 404 ] && missing
    expect_2xx
}

upload() {
    local file=$1
    shift
    [ -f "$file" ] || fail "only a file or an archive can be sent over HTTP"
    request "$@" --retry 3 --output /dev/null --upload-file "$file"
    expect_2xx
}

# Writes the file `$1`: the status code, and then the headers if they were saved.
save_response() { { echo "$status" && cat "$HOME/response" 2>/dev/null; true; } >"$1"; }
