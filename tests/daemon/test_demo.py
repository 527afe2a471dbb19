from tests.daemon.helpers import run_monitor


def test_demo_reports_every_airing_and_prints_next_steps():
    demo = run_monitor("demo")
    assert demo.returncode == 0, demo.stdout + demo.stderr
    assert "3 of 3 airings seen" in demo.stdout and "monitor run" in demo.stdout
