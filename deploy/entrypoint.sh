#!/bin/sh
# Numba reads compiled kernels only from a folder that it can write to, and the image is read-only.
set -eu
cp -R "$(dirname "$0")/../compiled/." "$NEARWISE_CACHE_DIR"
exec nearwise "$@"
