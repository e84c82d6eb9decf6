#!/bin/sh
# Stands in for the entry point of the image `redis`, which runs the server as the user redis.
exec setpriv --reuid=999 --regid=999 --clear-groups "$@"
