from layermark.devices.run_queue import RunQueue


def test_only_a_thread_that_works_is_held_up_by_waiting(tmp_path):
    queue = RunQueue(tmp_path)

    def after(**milliseconds):
        for thread, (ran, waited) in milliseconds.items():
            (tmp_path / thread).mkdir(exist_ok=True)
            (tmp_path / thread / "schedstat").write_text(f"{ran * 1e6:.0f} {waited * 1e6:.0f} 3\n")
        return queue.seconds_waited()

    start = after(main=(500, 1), blas=(80, 2))
    assert after(main=(502, 1), blas=(80.02, 6)) == start
    assert round(1000 * (after(main=(504, 9), blas=(80.04, 10), team=(2, 3)) - start)) == 11
    with queue.uncounted():
        after(main=(520, 30))
    assert round(1000 * (after(main=(521, 31)) - start)) == 12
