"""Where each kind of stream has got to, for both clients. No input or output."""
