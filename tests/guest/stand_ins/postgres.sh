#!/bin/sh
# Stands in for the entry point of the image `postgres`. It reads the password as the user postgres, as that one does.
set -eu
if [ "$(id -u)" = 0 ]; then
  install -d -o 999 -m 700 "$PGDATA"
  exec setpriv --reuid=999 --regid=999 --clear-groups "$0" "$@"
fi
if [ ! -s "$PGDATA/PG_VERSION" ]; then
  initdb --username="$POSTGRES_USER" --pwfile="$POSTGRES_PASSWORD_FILE" --auth=trust --set=listen_addresses='*'
  echo "host all all all scram-sha-256" >>"$PGDATA/pg_hba.conf"
  echo "CREATE DATABASE $POSTGRES_USER" | postgres --single postgres
fi
exec "$@"
