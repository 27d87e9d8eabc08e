# shellcheck shell=bash
# Starts and stops guard on modelled disks. A script first sets $unstall, and $work to a folder of
# its own. Guard's log goes to standard error when it stops.
: "${unstall:?}" "${work:?}"
guard=

fail() {
    echo "$0: $*" >&2
    exit 1
}

# start_guard DIR...: returns once guard has taken on each DIR, with its default settings.
# It starts with no state, unless $guard_state names a folder.
start_guard() {
    local state=${guard_state:-$(mktemp -dp "$work")} dirs=("$@") dir only=() end=$((SECONDS + 10))
    for dir in "${dirs[@]}"; do
        [[ $dir == */unstall-lab-*/mnt && $(findmnt -no SOURCE "$dir") == /dev/loop* ]] ||
            fail "$dir is not a modelled disk"
        only+=(--only "$dir")
    done
    : >"$work/guard.log"
    "$unstall" guard --config /dev/null --state-dir "$state" "${only[@]}" &>>"$work/guard.log" &
    guard=$!
    until (($(grep -c ': guarding' "$work/guard.log") >= ${#dirs[@]})); do
        if ! kill -0 "$guard" || ((SECONDS > end)); then
            fail "guard did not start: $(<"$work/guard.log")"
        fi
        sleep 0.1
    done
    sleep 1
}

# Fails if guard has died meanwhile, since the figures are then not a guard's.
stop_guard() {
    local status=0
    [[ $guard ]] || return 0
    kill "$guard" && wait "$guard" || status=$?
    guard=
    cat "$work/guard.log" >&2
    ((status == 0)) || echo "$0: guard did not run to the end" >&2
    return $status
}

# descendants PID: prints them, one on each line.
descendants() {
    local child
    for child in $(pgrep -P "$1"); do
        echo "$child"
        descendants "$child"
    done
}

# Prints guard and its descendants.
guard_processes() {
    echo "$guard"
    descendants "$guard"
}

# guard_total FIELD: the sum of a field of /proc/PID/status over guard's processes.
guard_total() {
    guard_processes | sed 's|.*|/proc/&/status|' | xargs cat |
        awk -v field="$1:" '$1 == field { sum += $2 } END { print sum + 0 }'
}
