from monitor.ingest.sources.stop_signal import StopSignal
from tests.manual_clock import ManualClock


def measure_sleep(stop):
    start = stop.clock.monotonic()
    stop.sleep_until_tick()
    return round(stop.clock.monotonic() - start, 3)


def test_urgency_interrupts_an_idle_tick_and_shortens_the_next():
    stop = StopSignal(ManualClock())
    stop.clock.advance(0.01)
    stop.set_urgent(False)
    assert measure_sleep(stop) == 0.29
    stop.clock.advance(0.01)
    stop.set_urgent(True)
    assert [measure_sleep(stop), measure_sleep(stop)] == [0, 0.09]
    stop.set()
    assert measure_sleep(stop) == 0
