# Looks up an image's entrypoint: crane reads its configuration, and jq takes the words from that.

# Arguments: the image, the file to write, and directories with Docker's config.json to try.
read_config() {
    local image=$1 file=$2 platform
    shift 2
    platform=linux/$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')
    for DOCKER_CONFIG in "$@" "$HOME"; do
        export DOCKER_CONFIG
        try crane config --platform "$platform" -- "$image" >"$file" && return
    done
    failed
}

# Arguments: the configuration, whether the image's default arguments apply, the file to write.
write_words() {
    run jq --join-output --argjson defaults "$2" \
        '.config | .Entrypoint + (if $defaults then .Cmd else [] end) | .[]? + "\u0000"' "$1" >"$3"
}
