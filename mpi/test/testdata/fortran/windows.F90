! One program for each of MPI's Fortran bindings: -DHEADER (mpif.h), -DF08 (mpi_f08), or neither (use mpi).
#ifdef F08
#define HANDLE(kind) type(kind)
#else
#define HANDLE(kind) integer
#endif

program windows
  use, intrinsic :: iso_c_binding
#if defined F08
  use mpi_f08
#elif !defined HEADER
  use mpi
#endif
  implicit none
#ifdef HEADER
  include 'mpif.h'
#endif
  integer, parameter :: aint = MPI_ADDRESS_KIND
  integer :: rank, ranks, left, right, e
  logical :: right_is_here, one_node

  call MPI_Init(e)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, e)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, e)
  left = modulo(rank - 1, ranks)
  right = modulo(rank + 1, ranks)
  call find_nodes()
  call own_array()
  call reused_datatypes()
  call allocated_array()
  call attached_array()
#ifndef HOSTS_ALLOC_MEM
  call array_from_alloc_mem()
#endif
  call attributes_end_with_their_window()
  call MPI_Finalize(e)
  if (rank == 0) print '(a)', 'PASS windows'

contains

  subroutine check(ok, what)
    logical, intent(in) :: ok
    character(*), intent(in) :: what
    if (.not. ok) error stop what
  end subroutine

  subroutine find_nodes()
    character(MPI_MAX_PROCESSOR_NAME) :: mine(1), names(0:ranks - 1)
    integer :: length
    call MPI_Get_processor_name(mine(1), length, e)
    call MPI_Allgather(mine, len(mine), MPI_CHARACTER, names, len(mine), MPI_CHARACTER, MPI_COMM_WORLD, e)
    right_is_here = names(right) == mine(1)
    one_node = all(names == mine(1))
  end subroutine

  subroutine check_attribute(win, key, want, what)
    HANDLE(MPI_Win) :: win
    integer :: key
    integer(aint) :: want, got
    character(*) :: what
    logical :: found
    call MPI_Win_get_attr(win, key, got, found, e)
    call check(found .and. got == want, what)
  end subroutine

  subroutine check_served(win, flavor)
    HANDLE(MPI_Win) :: win
    integer :: flavor
    HANDLE(MPI_Info) :: info
    character(16) :: text
    logical :: found
    call MPI_Win_get_info(win, info, e)
    call MPI_Info_get(info, 'shmrma_adopt', len(text), text, found, e)
    call MPI_Info_free(info, e)
    call check(found, 'the engine does not serve this window')
    call check_attribute(win, MPI_WIN_CREATE_FLAVOR, int(flavor, aint), 'flavor')
  end subroutine

  subroutine attributes_end_with_their_window()
    HANDLE(MPI_Win) :: win
    integer :: key, round
    integer(aint) :: got
    logical :: found
    call MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, MPI_WIN_NULL_DELETE_FN, key, 0_aint, e)
    do round = 1, 3
      call MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, win, e)
      call MPI_Win_get_attr(win, key, got, found, e)
      call check(.not. found, 'a new window has an attribute')
      call MPI_Win_set_attr(win, key, 7_aint, e)
      call check_attribute(win, key, 7_aint, 'own attribute')
      call MPI_Win_free(win, e)
    end do
    call MPI_Win_free_keyval(key, e)
  end subroutine

  subroutine own_array()
    real(8), volatile, target :: grid(4, 4)
    real(8), volatile :: row(4)
    real(8), pointer, volatile :: theirs(:, :)
    HANDLE(MPI_Win) :: win
    HANDLE(MPI_Datatype) :: row_type
    integer(aint) :: base, bytes
    integer :: unit
#ifdef F08
    type(c_ptr) :: address
#else
    integer(aint) :: address
#endif
    grid = rank
    row = [1, 2, 3, 4]
    call MPI_Win_create(grid, 128_aint, 8, MPI_INFO_NULL, MPI_COMM_WORLD, win, e)
    call check_served(win, MPI_WIN_FLAVOR_CREATE)
    call MPI_Get_address(grid, base, e)
    call check_attribute(win, MPI_WIN_BASE, base, 'base')
    call check_attribute(win, MPI_WIN_SIZE, 128_aint, 'size')
    call check_attribute(win, MPI_WIN_DISP_UNIT, 8_aint, 'unit')

    call MPI_Type_vector(4, 1, 4, MPI_DOUBLE_PRECISION, row_type, e)
    call MPI_Type_commit(row_type, e)
    call MPI_Win_fence(0, win, e)
    call MPI_Put(row, 4, MPI_DOUBLE_PRECISION, right, 1_aint, 1, row_type, win, e)
    call MPI_Accumulate(row, 4, MPI_DOUBLE_PRECISION, right, 2_aint, 1, row_type, MPI_SUM, win, e)
    call MPI_Win_fence(0, win, e)
    call check(all(nint(grid(2, :) - row) == 0) .and. all(nint(grid(3, :) - row) == rank), 'rows')
    call MPI_Type_free(row_type, e)

    call MPI_Win_shared_query(win, right, bytes, unit, address, e)
    if (right_is_here) then
      call check(bytes == 128 .and. unit == 8, 'shared_query')
      call c_f_pointer(transfer(address, c_null_ptr), theirs, [4, 4])
      theirs(4, 4) = 99
    else
      call check(bytes == 0, 'shared_query of another node')
      row(1) = 99
      call MPI_Put(row, 1, MPI_DOUBLE_PRECISION, right, 15_aint, 1, MPI_DOUBLE_PRECISION, win, e)
    end if
    call MPI_Win_fence(0, win, e)
    call check(nint(grid(4, 4)) == 99, 'a store through the pointer')
    call MPI_Win_free(win, e)
  end subroutine

  ! Only a long life binds a datatype's handle, so every other one has it.
  subroutine reused_datatypes()
    real(8), volatile :: line(9), got(2)
    HANDLE(MPI_Win) :: win
    HANDLE(MPI_Datatype) :: spaced
    integer :: step, i
    line = [(i, i = 0, 8)]
    call MPI_Win_create(line, 72_aint, 8, MPI_INFO_NULL, MPI_COMM_WORLD, win, e)
    call MPI_Win_lock_all(0, win, e)
    do step = 1, 8
      call MPI_Type_vector(2, 1, step, MPI_DOUBLE_PRECISION, spaced, e)
      call MPI_Type_commit(spaced, e)
      do i = 0, 400 * modulo(step, 2)
        call MPI_Get(got, 2, MPI_DOUBLE_PRECISION, right, 0_aint, 1, spaced, win, e)
        call MPI_Win_flush(right, win, e)
        call check(nint(got(2)) == step, 'a reused datatype handle')
      end do
      call MPI_Type_free(spaced, e)
    end do
    call MPI_Win_unlock_all(win, e)
    call MPI_Win_free(win, e)
  end subroutine

  subroutine allocated_array()
    integer, pointer, volatile :: cells(:)
    integer, volatile :: one(1), old(1), zero(1), mine(1)
    HANDLE(MPI_Win) :: win
    HANDLE(MPI_Request) :: request
#ifdef F08
    type(c_ptr) :: address
#else
    integer(aint) :: address
#endif
    call MPI_Win_allocate(8_aint, 4, MPI_INFO_NULL, MPI_COMM_WORLD, address, win, e)
    if (one_node) call check_served(win, MPI_WIN_FLAVOR_ALLOCATE)
    call c_f_pointer(transfer(address, c_null_ptr), cells, [2])
    cells = 0
    one = 1
    zero = 0
    mine = rank + 1
    call MPI_Barrier(MPI_COMM_WORLD, e)
    call MPI_Win_lock_all(0, win, e)
    call MPI_Fetch_and_op(one, old, MPI_INTEGER, 0, 0_aint, MPI_SUM, win, e)
    call MPI_Win_flush(0, win, e)
    call MPI_Compare_and_swap(mine, zero, old, MPI_INTEGER, right, 1_aint, win, e)
    call MPI_Win_flush_all(win, e)
    call check(old(1) == 0, 'compare_and_swap')
    call MPI_Barrier(MPI_COMM_WORLD, e)
    call MPI_Rget(old, 1, MPI_INTEGER, 0, 0_aint, 1, MPI_INTEGER, win, request, e)
    call MPI_Wait(request, MPI_STATUS_IGNORE, e)
    call MPI_Win_unlock_all(win, e)
    call check(old(1) == ranks .and. cells(2) == left + 1, 'atomics')
    call MPI_Win_free(win, e)
  end subroutine

  subroutine attached_array()
    complex(8), volatile :: z(1), factor(1)
    HANDLE(MPI_Win) :: win
    HANDLE(MPI_Group) :: world, from, to
    integer(aint) :: own(1), addresses(0:ranks - 1)
    z = (1, 2)
    factor = (3, 4)
    call MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, win, e)
    call check_served(win, MPI_WIN_FLAVOR_DYNAMIC)
    call MPI_Win_attach(win, z, 16_aint, e)
    call MPI_Get_address(z, own(1), e)
    call MPI_Allgather(own, 1, MPI_AINT, addresses, 1, MPI_AINT, MPI_COMM_WORLD, e)
    call MPI_Win_get_group(win, world, e)
    call MPI_Group_incl(world, 1, [left], from, e)
    call MPI_Group_incl(world, 1, [right], to, e)
    call MPI_Win_post(from, 0, win, e)
    call MPI_Win_start(to, 0, win, e)
    call MPI_Accumulate(factor, 1, MPI_DOUBLE_COMPLEX, right, addresses(right), 1, MPI_DOUBLE_COMPLEX, MPI_PROD, win, e)
    call MPI_Win_complete(win, e)
    call MPI_Win_wait(win, e)
    call check(abs(z(1) - (-5, 10)) < 1d-9, 'complex product')
    call MPI_Win_detach(win, z, e)
    call MPI_Win_free(win, e)
  end subroutine

  subroutine array_from_alloc_mem()
    integer, pointer :: mine(:), theirs(:)
    HANDLE(MPI_Win) :: win
    HANDLE(MPI_Info) :: info
    integer(aint) :: bytes
    integer :: unit
#ifdef F08
    type(c_ptr) :: address
#else
    integer(aint) :: address
#endif
    call MPI_Alloc_mem(40_aint, MPI_INFO_NULL, address, e)
    call c_f_pointer(transfer(address, c_null_ptr), mine, [10])
    mine = rank
    call MPI_Info_create(info, e)
    call MPI_Info_set(info, 'shmrma_adopt', 'never', e)
    call MPI_Win_create(mine, 40_aint, 4, info, MPI_COMM_WORLD, win, e)
    call MPI_Info_free(info, e)
    call MPI_Win_fence(0, win, e)
    call MPI_Win_shared_query(win, right, bytes, unit, address, e)
    call check(bytes == merge(40, 0, right_is_here), 'a pointer without adoption')
    if (right_is_here) then
      call c_f_pointer(transfer(address, c_null_ptr), theirs, [10])
      call check(all(theirs == right), 'loads through the pointer')
    end if
    call MPI_Win_free(win, e)
    call MPI_Free_mem(mine, e)
  end subroutine
end program
