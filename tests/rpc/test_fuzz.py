from benchmarks.fuzz import FAILURES, fuzz, seed_store, store_with_streets
from tests.serving import ask, serving


def test_malformed_and_extreme_requests_cause_no_crash_hang_or_internal_error(tmp_path):
    with serving(store=store_with_streets(tmp_path)) as served:
        seed_store(served.channel)
        outcomes = fuzz(served.channel, requests=600, seed=1)
        assert not FAILURES & outcomes.keys()
        # Neither all refused at the door nor all harmless.
        assert outcomes["OK"] > 60
        assert outcomes["INVALID_ARGUMENT"] > 60
        assert served.hits(ask(objects="flats", preference={"features": "places"}))
