# Resource templates. kubectl uses the pod's own service account.
object=$HOME/object.json

act() { run kubectl "$@" >"$object"; }

# Whether the action gave an object that can be read again.
identify() {
    name=$(jq -r 'select(.metadata.name) | (.apiVersion | split("/") | reverse) as [$version, $group]
        | "\(.kind).\($version).\($group // "")/\(.metadata.name)"' "$object" | head -n 1)
    namespace=$(jq -r '.metadata.namespace // ""' "$object" | head -n 1)
    [ -n "$name" ]
}

get() { kubectl get "--namespace=$namespace" "--output=$1" -- "$name"; }

# Prints the text of each requirement in `$1` that the object meets. resources.py writes them.
met() {
    jq -r --argjson requirements "$1" '. as $object | $requirements[] | . as $it
        | (reduce .path[] as $key ($object;
            if type == "array" then .[$key | tonumber? // 1e9]
            elif type == "object" then .[$key] else null end)) as $found
        | ($found | tostring) as $text
        | ($found != null and any(.values[]; . == $text)) as $listed
        | select(
            if .operator == "in" then $listed
            elif .operator == "notin" then $listed | not
            elif .operator == "exists" then $found != null
            elif .operator == "!" then $found == null
            else ($text | tonumber? // null) as $number | ($it.values[0] | tonumber) as $bound
                | $number != null
                and (if $it.operator == ">" then $number > $bound else $number < $bound end)
            end)
        | .text' "$object"
}

# Arguments: the requirements for success, how many they are, and those for failure.
await_conditions() {
    local pause=0 failure
    identify || fail "conditions need an action that gives one object"
    while :; do
        failure=$(met "$3" | head -n 1)
        [ -n "$failure" ] && fail "failure condition '$failure' evaluated true"
        [ "$(met "$1" | wc -l)" = "$2" ] && return
        sleep $((pause += pause < 5))
        if try get json >"$object.next"; then
            mv "$object.next" "$object"
        elif grep -qE '\((NotFound|Forbidden)\)' "$HOME/stderr"; then
            failed
        fi
    done
}

# With no object there is no file, and the output takes its default.
json_path() { if identify; then run get "jsonpath=$2" >"$1"; fi; }

jq_filter() {
    put "$HOME/filter" "$2"
    if [ -s "$object" ]; then run jq --raw-output --compact-output --from-file "$HOME/filter" "$object" >"$1"; fi
}
