"""A distributed counter. Run it with: rocshmem4py-run -n 4 python counter.py"""

import rocshmem4py as shmem

DRAWS = 100

with shmem.job() as job, shmem.symmetric_array(1, "int64") as counter:
    # Every PE has a counter, and all draw their tickets from that of PE 0.
    tickets = [shmem.rocshmem_long_atomic_fetch_add(counter, 1, 0) for _ in range(DRAWS)]

    with shmem.symmetric_array(1, "int64") as total:
        total[0] = sum(tickets)
        shmem.reduce(total, total, "sum")
        if job.my_pe == 0:
            print(f"{job.n_pes} PEs drew {counter[0]} tickets, which add up to {total[0]}")
