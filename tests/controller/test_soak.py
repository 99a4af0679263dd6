from hack.soak import TEAM_CARDS, Soak


def test_a_short_random_run_with_every_fault(plane):
    soak = Soak(plane, seed=7)
    try:
        assert soak.run(420, 60, kills=True) == []
        assert len(plane.cluster.all("GPU")) > TEAM_CARDS + 10
        assert any(pod.end and pod.end > pod.start for pod in soak.teams.allocations)
        assert "Traceback" not in soak.operator.output()
    finally:
        soak.stop()
