"""What shares the event loop between searches, and keeps slow work off it."""
