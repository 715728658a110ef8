# Object stores. The remote `store` is set up through the environment.
export RCLONE_CONFIG=/dev/null RCLONE_RETRIES=2 RCLONE_LOW_LEVEL_RETRIES=4 RCLONE_LOG_FORMAT=nolevel

# rclone's exit codes for a directory and a file that do not exist.
absent() { [ "$code" = 3 ] || [ "$code" = 4 ]; }

# Azure's key is an account key or a shared access signature for the container at `$2`.
azure_key() {
    local key
    key=$(trimmed "$1")
    case $key in
    *sig=*)
        unset RCLONE_CONFIG_STORE_ACCOUNT
        export "RCLONE_CONFIG_STORE_SAS_URL=$2?${key#\?}"
        ;;
    *) export "RCLONE_CONFIG_STORE_KEY=$key" ;;
    esac
}

download() {
    try rclone copyto "store:$1" "$work/item" || absent || failed
    [ -e "$work/item" ] || missing
}

upload() { run rclone copyto --no-check-dest "$1" "store:$2"; }

remove() { try rclone delete "store:$1" || absent || failed; }
