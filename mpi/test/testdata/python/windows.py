"""Windows over numpy arrays, by mpi4py. Run with `python3 -m mpi4py`, so that a failure ends every rank."""
import gc
import os

import numpy as np
from mpi4py import MPI

world = MPI.COMM_WORLD
rank, ranks = world.rank, world.size
left, right = (rank - 1) % ranks, (rank + 1) % ranks


def served(win):
    info = win.Get_info()
    assert "shmrma_adopt" in info, "the engine does not serve this window"
    info.Free()
    return win


def peer_array(win, dtype):
    memory, unit = win.Shared_query(right)
    assert unit == np.dtype(dtype).itemsize
    return np.frombuffer(memory, dtype)


def arrays_are_shared():
    for count in 10, 1 << 20:  # numpy asks for huge pages for the second
        mine = np.arange(count, dtype="d") + rank
        win = served(MPI.Win.Create(mine, mine.itemsize, comm=world))
        assert win.flavor == MPI.WIN_FLAVOR_CREATE and len(win.tomemory()) == mine.nbytes
        theirs = peer_array(win, "d")
        win.Fence()
        assert np.array_equal(theirs, np.arange(count) + right)
        theirs[:] = -rank
        win.Fence()
        win.Free()
        assert (mine == -left).all()


def allocated_memory_needs_no_adoption():
    memory, info = MPI.Alloc_mem(800), MPI.Info.Create()
    info.Set("shmrma_adopt", "never")
    np.frombuffer(memory, "d")[:] = rank
    win = served(MPI.Win.Create(memory, 8, info, world))
    win.Fence()
    assert np.array_equal(peer_array(win, "d"), np.full(100, right))
    win.Free()
    info.Free()
    MPI.Free_mem(memory)


def every_dtype_accumulates():
    for dtype in "bBhHiIlLfdgFDG":
        mine, old = np.full(9, 2, dtype), np.zeros(9, dtype)
        win = served(MPI.Win.Create(mine, mine.itemsize, comm=world))
        operand = np.arange(9, dtype=dtype)
        win.Lock(right)
        win.Accumulate(operand, right)
        win.Rget_accumulate(operand, old, right, op=MPI.PROD).Wait()
        win.Unlock(right)
        win.Free()
        assert np.array_equal(old, operand + 2) and np.array_equal(mine, old * operand), dtype


def datatype_handles_are_reused():
    mine, got = np.arange(9, dtype="d"), np.zeros(2)
    win = served(MPI.Win.Create(mine, mine.itemsize, comm=world))
    win.Lock(right, MPI.LOCK_SHARED)
    for step in range(1, 9):
        spaced = MPI.DOUBLE.Create_vector(2, 1, step).Commit()
        for _ in range(400 if step % 2 else 1):  # only a long life binds the handle
            win.Rget(got, right, (0, 1, spaced)).Wait()
            assert got[1] == step
        spaced.Free()
    win.Unlock(right)
    win.Free()


def tickets_are_unique():
    win = served(MPI.Win.Allocate(8, 8, comm=world))
    np.frombuffer(win.tomemory(), "l")[0] = 0
    world.Barrier()
    one, tickets = np.ones(1, "l"), np.zeros((100, 1), "l")
    win.Lock_all()
    for ticket in tickets:
        win.Fetch_and_op(one, ticket, 0)
    win.Unlock_all()
    assert sorted(np.concatenate(world.allgather(tickets)).flat) == list(range(100 * ranks))
    win.Free()


def errors_are_exceptions():
    win = served(MPI.Win.Create(np.zeros(4, "B"), comm=world))
    win.Fence()
    try:
        win.Put(np.ones(5, "B"), right)
    except MPI.Exception as error:
        assert error.Get_error_class() == MPI.ERR_RMA_RANGE
    else:
        raise AssertionError("a put beyond the window succeeded")
    win.Fence()
    win.Free()


def a_forked_child_keeps_to_itself():
    mine = np.full(3000, 7, "i")
    win = served(MPI.Win.Create(mine, mine.itemsize, comm=world))
    theirs = peer_array(win, "i")
    world.Barrier()
    child = os.fork()
    if child == 0:
        inherited = (mine == 7).all()
        mine[:] = 0
        gc.collect()
        os._exit(0 if inherited else 1)
    assert os.waitpid(child, 0) == (child, 0)
    win.Fence()
    theirs[0] = 8
    win.Fence()
    assert mine[0] == 8 and (mine[1:] == 7).all()
    win.Free()


for case in (arrays_are_shared, allocated_memory_needs_no_adoption, every_dtype_accumulates, tickets_are_unique,
             datatype_handles_are_reused, errors_are_exceptions, a_forked_child_keeps_to_itself):
    case()
world.Barrier()
if rank == 0:
    print("PASS windows")
