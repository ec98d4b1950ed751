from benchmarks import crashes


def test_a_kill_during_each_kind_of_work_loses_and_half_applies_nothing(tmp_path):
    hits, acknowledged = crashes.run(tmp_path, kills=len(crashes.TARGETS))
    assert hits == dict.fromkeys(crashes.TARGETS, 1)
    assert acknowledged > len(crashes.TARGETS)
