#!/bin/bash
# Scores `unstall explain` on a folder that capture.sh filled, and prints Markdown tables: the verdict
# from each tool alone and from all together, and whether the worst finding from the recording names
# the device and the writer. A wrong verdict is bold; a refused capture counts as wrong.
#   crates/lab/bench/scenes/score.sh target/release FOLDER
set -euo pipefail
if (($# != 2)); then
    echo "usage: $0 BUILD FOLDER" >&2
    exit 2
fi
unstall=$(realpath -e "$1/unstall")
shopt -s failglob
scenes=("$2"/*/expected)
files=(vmstat.txt iostat.txt sar.txt recording)
inputs=("${files[@]}" all)
declare -A count
stalls=0 named=0
# The guest's clock.
export TZ=UTC

row() { printf '| %s ' "$@" && echo '|'; }
heading() { row "$@" && row "${@/*/---}"; }
expected() { sed -n "s/^$1=//p" "$scene/expected"; }
share() { echo "$1 ($((100 * $1 / $2))%)"; }

# explain INPUT FILTER: what jq's FILTER makes of the scene's explanation.
explain() {
    local chosen=("$1")
    if [[ $1 == all ]]; then chosen=("${files[@]}"); fi
    (cd "$scene" && "$unstall" explain --json "${chosen[@]}") | jq -r "$2"
}

heading Scene Caused "${inputs[@]%.txt}" 'Device named' 'Writer named'
for scene in "${scenes[@]%/expected}"; do
    caused=$(expected verdict)
    cells=("${scene##*/}" "$caused")
    for input in "${inputs[@]}"; do
        verdict=$(explain "$input" .verdict) || verdict=error
        case $verdict in
        "$caused") mark=right ;;
        inconclusive) mark=inconclusive ;;
        *) mark=wrong verdict="**$verdict**" ;;
        esac
        count[$input $mark]=$((${count[$input $mark]:-0} + 1))
        cells+=("$verdict")
    done
    answers=('' '')
    if [[ $caused == write-back ]]; then
        words=$(explain recording '.findings[0] | [.summary, .evidence] | .. | strings') || words=
        answers=()
        for key in device writer; do
            if grep -qwF -- "$(expected $key)" <<<"$words"; then answers+=(yes); else answers+=('**no**'); fi
        done
        stalls=$((stalls + 1))
        if [[ ${answers[*]} == 'yes yes' ]]; then named=$((named + 1)); fi
    fi
    row "${cells[@]}" "${answers[@]}"
done

echo
heading Input Right Inconclusive Wrong
for input in "${inputs[@]}"; do
    cells=("${input%.txt}")
    for mark in right inconclusive wrong; do
        cells+=("$(share "${count[$input $mark]:-0}" ${#scenes[@]})")
    done
    row "${cells[@]}"
done
printf '\nThe recording names both device and writer in %d of %d stalls.\n' $named $stalls
