#!/bin/sh
# Regenerates the client's Python stubs from the protos. With --check, fails if they are stale.
set -eu
cd "$(dirname "$0")/.."

# The generator's version sets the oldest grpcio and protobuf that can load the stubs, so it is
# pinned apart from the other tools. Raise the lower bounds in both pyproject.toml files with it.
tools=.venv-protoc
[ -x $tools/bin/python ] || "${PYTHON:-python$(cat .python-version)}" -m venv $tools
$tools/bin/python -m pip install --quiet --disable-pip-version-check \
    grpcio-tools==1.86.1 mypy-protobuf==5.1.0

fresh=$(mktemp -d)
trap 'rm -rf "$fresh"' EXIT
protoc="$tools/bin/python -m grpc_tools.protoc --proto_path=protos"
$protoc --python_out="$fresh" --mypy_out=quiet:"$fresh" \
    --plugin=$tools/bin/protoc-gen-mypy protos/nearwise/v1/*.proto
$protoc --grpc_python_out="$fresh" --mypy_grpc_out=quiet:"$fresh" \
    --plugin=$tools/bin/protoc-gen-mypy_grpc protos/nearwise/v1/service.proto
echo '"""Generated from protos/nearwise/v1 by protos/stubs.sh."""' >"$fresh/nearwise/v1/__init__.py"

stubs=client/src/nearwise/v1
if [ "${1:-}" = --check ]; then
    diff -r -x __pycache__ $stubs "$fresh/nearwise/v1" ||
        { echo "The stubs are stale: run protos/stubs.sh" >&2; exit 1; }
else
    rm -rf $stubs
    cp -r "$fresh/nearwise/v1" $stubs
fi
