from threadpoolctl import threadpool_info

from bnsim.utils import blas


def get_thread_counts():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_limit_is_removed_by_the_last_exit_in_any_order():
    initial_counts, first, second = (
        get_thread_counts(),
        blas.limit_to_one_thread(),
        blas.limit_to_one_thread(),
    )
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    assert get_thread_counts() <= {1}
    second.__exit__(None, None, None)
    assert get_thread_counts() == initial_counts
