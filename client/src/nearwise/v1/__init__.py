"""Generated from protos/nearwise/v1 by protos/stubs.sh."""
