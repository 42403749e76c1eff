! Knows nothing of MPI: OpenCoarrays makes a window for each coarray, and a dynamic one for components.
program coarrays
  use, intrinsic :: iso_fortran_env
  implicit none
  type bag
    integer, allocatable :: items(:)
  end type
  integer :: me, n, left, right, i, counted
  integer :: row(8)[*], guarded[*]
  integer(atomic_int_kind) :: counter[*]
  real(8), allocatable :: grid(:, :)[:]
  type(bag) :: own[*]
  type(lock_type) :: guard[*]
  type(event_type) :: ready[*]

  me = this_image()
  n = num_images()
  left = modulo(me - 2, n) + 1
  right = modulo(me, n) + 1
  row = 0
  guarded = 0
  call atomic_define(counter, 0)
  allocate (grid(50, 50)[*], source=real(me, 8))
  allocate (own%items(3))
  own%items = 10*me
  sync all

  row(1:7:2)[right] = [1, 2, 3, 4]*me
  if (any(nint(grid(7, :)[left]) /= left)) error stop 'strided get'
  if (own[right]%items(2) /= 10*right) error stop 'component'
  do i = 1, 20
    call atomic_add(counter[1], 1)
    lock (guard[1])
    guarded[1] = guarded[1] + 1
    unlock (guard[1])
  end do
  event post(ready[right])
  event wait(ready)
  sync all

  if (any(row /= [1, 0, 2, 0, 3, 0, 4, 0]*left)) error stop 'strided put'
  call atomic_ref(counted, counter[1])
  if (counted /= 20*n) error stop 'atomic_add'
  if (guarded[1] /= 20*n) error stop 'lock'
  deallocate (grid)
  if (me == 1) print '(a)', 'PASS coarrays'
end program
