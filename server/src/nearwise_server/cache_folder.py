"""Where to keep what can be rebuilt: compiled kernels, and the index of a remote store."""

import os
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    return Path(os.environ.get("NEARWISE_CACHE_DIR") or platformdirs.user_cache_dir("nearwise"))
