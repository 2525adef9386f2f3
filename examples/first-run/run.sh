#!/bin/sh
# What `make run` does: make a sample repository whose tests fail, and have the model fix it.
# The argument is the folder that holds the `watchbill` command.
set -eu
bin=$1

# A new one each time, so that an earlier try stays as you left it.
mkdir -p .first-run
sample=$(mktemp -d .first-run/XXXXXX)
cp "$(dirname "$0")"/sample/*.* "$sample"

# Under a git hook, these would send the commands below to the repository around the sample.
unset $(git rev-parse --local-env-vars)
git -C "$sample" -c init.defaultBranch=main init --quiet
git -C "$sample" add --force .
git -C "$sample" -c user.name=Sample -c user.email=sample@localhost \
  commit --quiet --no-verify --no-gpg-sign --message "Add area(), with a bug"

echo "The tests of the sample repository in $sample fail. The model gets a branch to fix them on."
"$bin/watchbill" run "$sample/fix-area.md"

run=$("$bin/watchbill" history fix-area --limit 1 --json | sed -n 's/.*"run_id": "\(.\{8\}\).*/\1/p')
echo
"$bin/watchbill" result "$run" --diff
cat <<END

That change waits for you, and the sample is as it was. To go on:
  . $bin/activate
  watchbill pending
  watchbill approve $run
  watchbill undo $run
For your own repository, export DEEPSEEK_API_KEY, ANTHROPIC_API_KEY or OPENAI_API_KEY, and there:
  watchbill init
  watchbill new fix-tests
END
