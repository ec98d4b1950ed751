from benchmarks import crashes


def test_durable_through_a_kill_during_each_kind_of_work(tmp_path):
    hits, acknowledged = crashes.run(tmp_path, kills=len(crashes.TARGETS))
    assert hits == dict.fromkeys(crashes.TARGETS, 1)
    assert acknowledged > len(crashes.TARGETS)
