# Usage: unpack.sh PIECES FOLDER
set -e
cat "$1"/* | tar -xzf - -C "$2"
# The image may run as any user.
chmod -R a+rwX "$2"
