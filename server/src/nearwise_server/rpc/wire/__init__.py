"""Messages: how requests are read and how answers are encoded."""
