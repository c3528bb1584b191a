"""Heat spreading round a ring. Run it with: rocshmem4py-run -n 4 python halo.py"""

import rocshmem4py as shmem
from rocshmem4py import ROCSHMEM_CMP_GE, ROCSHMEM_SIGNAL_SET

CELLS = 48  # in the whole ring
STEPS = 100

with (
    shmem.job() as job,
    # Two rows, for even and odd steps, since a neighbour can be one step ahead.
    shmem.symmetric_array((2, CELLS // job.n_pes + 2)) as rows,
    shmem.symmetric_array(2, "uint64") as arrived,
    shmem.symmetric_array(CELLS // job.n_pes * job.n_pes) as ring,
):
    left, right = (job.my_pe - 1) % job.n_pes, (job.my_pe + 1) % job.n_pes
    from_left, from_right = arrived[:1], arrived[1:]
    if job.my_pe == 0:
        rows[0, 1] = 100.0

    for step in range(1, STEPS + 1):
        now, then = rows[(step - 1) % 2], rows[step % 2]
        shmem.put_signal(now[:1], now[-2:-1], from_left, step, ROCSHMEM_SIGNAL_SET, right)
        shmem.put_signal(now[-1:], now[1:2], from_right, step, ROCSHMEM_SIGNAL_SET, left)
        shmem.wait_until(from_left, ROCSHMEM_CMP_GE, step)
        shmem.wait_until(from_right, ROCSHMEM_CMP_GE, step)
        then[1:-1] = (now[:-2] + now[1:-1] + now[2:]) / 3

    shmem.fcollect(ring, then[1:-1])
    if job.my_pe == 0:
        print(f"total {ring.sum():.6f}, hottest {ring.max():.6f}, coldest {ring.min():.6f}")
