"""Fixed bounds on requests and answers. Those that an operator may change are in `settings`."""

MIB = 1 << 20

# Parsing can multiply a request's size by fifty, so these are checked on its bytes.
MAX_READ_REQUEST_BYTES = 8 * MIB
MAX_WRITE_REQUEST_BYTES = 16 * MIB
# Past this gRPC itself refuses, with a message that is not ours.
MAX_MESSAGE_BYTES = 32 * MIB

# This much fits in HTTP/2's first window, so it is sent even if the reader stalls. Such an answer
# does not count as a stream, and is still given when stalled streams fill every place.
SMALL_ANSWER_BYTES = 60_000

MAX_ROWS = 100_000
# Rows times distinct attribute names: the log holds a write as dense columns.
MAX_ATTRIBUTE_CELLS = 5_000_000
MAX_GET_BYTES = 16 * MIB
MAX_WORDS = 10_000
MAX_WATCH_K = 1_000
MAX_WATCH_BYTES = 4 * MIB
MAX_WATCH_REQUEST_BYTES = 1 * MIB
