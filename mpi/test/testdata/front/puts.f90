! Makes ten puts, and prints the window's size and whether the engine served it.
program puts
  use mpi
  implicit none
  integer :: win, info, error, rank, ranks, length, i
  integer, volatile :: mine(10) = 0
  integer(mpi_address_kind) :: bytes
  logical :: found, served

  call mpi_init(error)
  call mpi_comm_rank(mpi_comm_world, rank, error)
  call mpi_comm_size(mpi_comm_world, ranks, error)
  call mpi_win_create(mine, 40_mpi_address_kind, 4, mpi_info_null, mpi_comm_world, win, error)
  call mpi_win_fence(0, win, error)
  do i = 1, 10
    call mpi_put(i, 1, mpi_integer, mod(rank + 1, ranks), int(i - 1, mpi_address_kind), 1, mpi_integer, win, error)
    call mpi_win_fence(0, win, error)
  end do
  call mpi_win_get_attr(win, mpi_win_size, bytes, found, error)
  call mpi_win_get_info(win, info, error)
  call mpi_info_get_valuelen(info, 'shmrma_adopt', length, served, error)
  print '(a, i0, a, i0, a, l1)', 'sum ', sum(mine), ', size ', bytes, ', served ', served
  call mpi_info_free(info, error)
  call mpi_win_free(win, error)
  call mpi_finalize(error)
end program
