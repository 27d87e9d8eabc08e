#!/bin/bash
# Writes an image to /dev/vda: stock and paced. Checks the bytes, and that the last request the disk
# gets is to flush its cache. Usage: raw.sh MIB
# shellcheck source=crates/lab/guest/copy.sh
. /lab/copy.sh

make_source "$1"
[[ $(</sys/block/vda/queue/write_cache) == "write back" ]]
tracing=/sys/kernel/tracing
echo 1 >$tracing/events/block/block_rq_issue/enable

# last_request: prints the kind of the last write or flush, such as WS or FF.
last_request() {
    sed -nE 's/.*block_rq_issue: [0-9,]+ ([WF][A-Z]*) .*/\1/p' $tracing/trace | tail -n 1
}

copy=(dd if=/tmp/source of=/dev/vda bs=4M status=none)
peak_backlog raw_stock "${copy[@]}"
[[ $(last_request) == W* ]] || fail "dd alone ended with $(last_request)"
blkdiscard -f /dev/vda 2>/dev/null
: >$tracing/trace
paced raw_both vda unstall run --report /tmp/report.json -- "${copy[@]}"
[[ $(last_request) == FF ]] || fail "the last request was $(last_request)"
is_on_disk /dev/vda
