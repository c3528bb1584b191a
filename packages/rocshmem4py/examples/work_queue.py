"""A work queue that counts primes. Run it with: rocshmem4py-run -n 4 python work_queue.py"""

import math

import numpy as np

import rocshmem4py as shmem

TASKS = 40
TASK_SIZE = 500


def count_primes(task):
    numbers = range(max(2, task * TASK_SIZE), (task + 1) * TASK_SIZE)
    return sum(all(n % d for d in range(2, math.isqrt(n) + 1)) for n in numbers)


with (
    shmem.job() as job,
    shmem.symmetric_array(1, "int64") as next_task,
    shmem.symmetric_array(TASKS, "int64") as results,
    shmem.symmetric_array(1, "uint64") as done,
):
    # Whoever is free takes the next task. PE 0 holds the queue, and works like the rest.
    while (task := shmem.rocshmem_long_atomic_fetch_inc(next_task, 0)) < TASKS:
        result = np.array([count_primes(task)])
        shmem.put_signal(results[task : task + 1], result, done, 1, shmem.ROCSHMEM_SIGNAL_ADD, 0)

    if job.my_pe == 0:
        shmem.wait_until(done, shmem.ROCSHMEM_CMP_EQ, TASKS)
        print(f"{results.sum()} primes below {TASKS * TASK_SIZE}")
