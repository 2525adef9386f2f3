log() { git log --stat=100,80,10 "$@" --; }
git rev-parse --quiet --verify HEAD >/dev/null || exit 0
since=$WATCHBILL_LAST_SUCCESS_AT
if [ -z "$since" ]; then
    log --max-count=50
elif git reflog exists "$branch"; then
    moves=$(git rev-list --walk-reflogs --count --since="$since" "$branch")
    before=$(git rev-parse --quiet --verify "$branch@{$moves}" 2>/dev/null)
    log HEAD ${before:+"^$before"}
else
    before=$(git rev-list --first-parent --max-count=1 --before="$since" HEAD)
    log HEAD ${before:+"^$before"}
fi
