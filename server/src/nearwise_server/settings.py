"""Every server setting. The command line derives its flags and NEARWISE_* variables from these."""

import math
from dataclasses import dataclass, field, fields

from nearwise_server.model.errors import invalid

LOG_FORMATS = ("auto", "text", "json")


def _setting[T](default: T, help: str, metavar: str = "N", secret: bool = False) -> T:
    """A secret has no flag, because other users of the machine can read a command line."""
    metadata = {"help": help, "metavar": metavar, "secret": secret}
    return field(default=default, metadata=metadata, repr=not secret)


@dataclass(frozen=True)
class Settings:
    store: str = _setting("", "a directory or postgresql:// URL that keeps the data", "DIR_OR_URL")
    listen: str = _setting("127.0.0.1:50051", "where to serve gRPC", "HOST:PORT")
    metrics: str = _setting("127.0.0.1:9464", "where to serve /metrics, or 'off'", "HOST:PORT")
    workers: int = _setting(1, "processes that share the port and one copy of the index")
    kinds: str = _setting("", "more kinds of place and phrases for them, in TOML", "FILE")
    no_cache: bool = _setting(False, "index plain files anew, and keep nothing for the next run")

    tls_cert: str = _setting("", "the server's PEM certificate chain", "FILE")
    tls_key: str = _setting("", "the server's PEM private key", "FILE")
    tls_client_ca: str = _setting("", "require client certificates signed by this CA", "FILE")
    tls_writers: str = _setting("", "client certificates that may write, by name", "NAME,...")
    token_file: str = _setting("", "bearer tokens, a line each: read:TOKEN or write:TOKEN", "FILE")
    tokens: str = _setting("", "bearer tokens as in the file, separated by commas", secret=True)
    allow_unprotected_network: bool = _setting(
        False, "listen beyond loopback although TLS or authentication is missing"
    )

    default_deadline: float = _setting(60.0, "for a search that brings none", "SECONDS")
    max_deadline: float = _setting(600.0, "the longest that any search may run", "SECONDS")
    max_streams: int = _setting(512, "open searches and search_many streams, in each worker")
    max_subscribers: int = _setting(1000, "open watches, in each worker")
    max_waiting: int = _setting(256, "calls that may wait for a turn, in each worker")
    max_stream_memory: int = _setting(256, "working memory of one search", "MIB")
    max_search_memory: int = _setting(1024, "working memory of a worker's open searches", "MIB")
    max_proximity_memory: int = _setting(232, "distances kept to speed up several wishes", "MIB")
    keep_revisions: float = _setting(60.0, "how long a served revision can be resumed", "SECONDS")
    max_revision_memory: int = _setting(512, "memory kept for resuming old revisions", "MIB")
    drain: float = _setting(10.0, "how long open calls may go on after SIGTERM", "SECONDS")

    log_format: str = _setting("auto", "text, json, or auto: text on a terminal", "FORMAT")
    slow_query: float = _setting(0.1, "log searches that compute for this long", "SECONDS")
    log_queries: bool = _setting(False, "add keywords and regions to slow-query lines")

    def __post_init__(self) -> None:
        for setting in fields(self):
            value = getattr(self, setting.name)
            if setting.type in (int, float) and not 0 < value < math.inf:
                raise invalid(flag(setting.name), value, "a number above 0")
        if self.log_format not in LOG_FORMATS:
            raise invalid("--log-format", self.log_format, "one of " + ", ".join(LOG_FORMATS))


def flag(setting: str) -> str:
    return "--" + setting.replace("_", "-")
