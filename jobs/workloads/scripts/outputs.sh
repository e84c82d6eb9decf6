# Usage: outputs.sh VOLUME JOB SOURCE COPIER
# Makes the folder VOLUME/JOB. With a SOURCE, replica 0 of the role COPIER fills it from that job's folder while the
# others wait. The copy appears whole, by a rename, so a folder that holds anything is never copied into again.
set -e
cd "$1"
job=$2 source=$3
filled() { [ "$(ls -A "$job" 2>/dev/null)" ]; }

if [ -z "$source" ]; then
  mkdir -p "$job"
  # The image may run as any user. Some stores have no modes.
  chmod a+rwx "$job" 2>/dev/null || true
  exit
fi

trap 'exit 143' TERM INT
if [ "$SLIPWAY_ROLE-$SLIPWAY_INDEX" != "$4-0" ]; then
  until filled; do sleep 0.5; done
  exit
fi

rm -rf ".$job".*
filled && exit
copy=.$job.$SLIPWAY_ATTEMPT
trap 'kill $! 2>/dev/null || true; wait; rm -rf "$copy"' EXIT
mkdir "$copy"
if [ "$(ls -A "$source" 2>/dev/null)" ]; then
  # In the background, so that a stop is heard during a long copy.
  cp -RPp "$source/." "$copy" &
  wait $!
else
  echo "Job $source left no outputs." | tee "$copy/.nothing-to-resume"
fi
chmod -R a+rwX "$copy" 2>/dev/null || true
mv -T "$copy" "$job" || filled
