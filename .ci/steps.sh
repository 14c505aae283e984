# shellcheck shell=bash
# Named, timed steps. A failed step does not stop the later ones, so one run shows every failure.

failed_steps=()

# step NAME COMMAND...
step() {
    local name=$1 started=$SECONDS outcome=ok
    shift
    echo "==> $name"
    "$@" || { outcome=FAILED; failed_steps+=("$name"); }
    echo "<== $name: $outcome in $((SECONDS - started)) s"
}

stop_if_failed() {
    [[ ${#failed_steps[@]} == 0 ]] && return
    printf 'failed: %s\n' "${failed_steps[@]}" >&2
    exit 1
}
