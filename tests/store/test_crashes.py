from benchmarks import crashes, soak


def test_durable_through_a_kill_during_each_kind_of_work(tmp_path):
    hits, acknowledged = crashes.run(tmp_path, kills=len(crashes.TARGETS))
    assert hits == dict.fromkeys(crashes.TARGETS, 1)
    assert acknowledged > len(crashes.TARGETS)


def test_rankings_stay_true_through_writes_merges_and_a_restart(tmp_path):
    counts = soak.run(str(tmp_path), merges=12, restart_every=6)
    assert (counts["merges"], counts["starts"]) == (12, 2)
    assert counts["rankings"] >= 12
