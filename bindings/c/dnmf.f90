!> The Fortran interface of dnmf, over the C one. dnmf.h says what each procedure does.
!>
!> Each function returns DNMF_OK or the kind of failure, and dnmf_message() then says what went wrong.
!> Arrays bring their own types and shapes, and positions count from 1. An array that is given to a
!> matrix is not copied, so it needs the TARGET attribute, and must outlive the datasets and sessions.
!> Its dummy is a pointer, so that the compiler can't pass a temporary copy in its place, and is
!> ASYNCHRONOUS, without which gfortran would pass one for a vector subscript.
module dnmf
  use, intrinsic :: iso_c_binding
  use dnmf_c
  implicit none
  private

  public :: DNMF_OK, DNMF_FAILED, DNMF_BAD_INPUT, DNMF_INTERRUPTED, DNMF_ROW_MAJOR, &
            DNMF_COLUMN_MAJOR, DNMF_W, DNMF_H, DNMF_ROWS, DNMF_COLUMNS, DNMF_WHOLE, DNMF_BY_ROWS, &
            DNMF_BY_COLUMNS, DNMF_ANSWER, DNMF_NOTE, DNMF_WARNING, DNMF_W_LOW, DNMF_W_HIGH, &
            DNMF_H_LOW, DNMF_H_HIGH, DNMF_ROW_ERRORS, DNMF_COLUMN_ERRORS
  public :: dnmf_context, dnmf_settings, dnmf_matrix, dnmf_dataset, dnmf_model, dnmf_session
  public :: dnmf_version, dnmf_message, dnmf_destroy, dnmf_context_create, dnmf_context_on_message, &
            dnmf_context_on_progress, dnmf_context_on_interrupt, dnmf_settings_create, dnmf_set, &
            dnmf_matrix_dense, dnmf_matrix_sparse, dnmf_matrix_set_labels, dnmf_dataset_open, &
            dnmf_dataset_create, dnmf_dataset_forget_entries, dnmf_fit, dnmf_select, &
            dnmf_consensus, dnmf_transform, dnmf_run, dnmf_model_load, dnmf_model_save, &
            dnmf_model_shape, dnmf_model_number, dnmf_model_record, dnmf_model_label, dnmf_part, &
            dnmf_copy, dnmf_session_create, dnmf_session_step, dnmf_session_solve, &
            dnmf_session_refit, dnmf_session_progress, dnmf_session_model, dnmf_attribute, &
            dnmf_bootstrap, dnmf_model_position, dnmf_predict, dnmf_recommend
  public :: dnmf_matrix_numbered, dnmf_session_checkpoint, dnmf_online, dnmf_online_create, &
            dnmf_online_add, dnmf_online_progress, dnmf_online_checkpoint, dnmf_online_resume

  !> Settings that were never created are the defaults.
  type :: dnmf_settings
    type(c_ptr), private :: it = c_null_ptr
  end type
  type :: dnmf_context
    type(c_ptr), private :: it = c_null_ptr
  end type
  type :: dnmf_matrix
    type(c_ptr), private :: it = c_null_ptr
  end type
  type :: dnmf_dataset
    type(c_ptr), private :: it = c_null_ptr
  end type
  type :: dnmf_model
    type(c_ptr), private :: it = c_null_ptr
  end type
  type :: dnmf_session
    type(c_ptr), private :: it = c_null_ptr
  end type
  type :: dnmf_online
    type(c_ptr), private :: it = c_null_ptr
  end type

  !> It takes how many rows this process has, or their global numbers, which count from 1.
  interface dnmf_online_create
    module procedure online_of_size, online_of_numbers
  end interface
  !> The coefficients may be left out.
  interface dnmf_online_add
    module procedure add_alone, add_singles, add_doubles
  end interface
  interface dnmf_matrix_dense
    module procedure dense_singles, dense_doubles, dense_bytes, dense_shorts
  end interface
  !> There is one offset more than there are lines, and each line is `width` entries long. Offsets and
  !> indices count from 1, unless `base` is 0.
  interface dnmf_matrix_sparse
    module procedure sparse_i4_i4_r4, sparse_i4_i4_r8, sparse_i4_i8_r4, sparse_i4_i8_r8, &
                     sparse_i8_i4_r4, sparse_i8_i4_r8, sparse_i8_i8_r4, sparse_i8_i8_r8
  end interface
  !> Copies this process's part of DNMF_W or DNMF_H, from a model or a session. An online fit
  !> has only its modes, which are W for new columns.
  interface dnmf_copy
    module procedure copy_singles, copy_doubles
  end interface

contains

  function dnmf_version()
    character(:), allocatable :: dnmf_version
    dnmf_version = from_c(c_version())
  end function

  function dnmf_message()
    character(:), allocatable :: dnmf_message
    dnmf_message = from_c(c_message())
  end function

  !> Destroys a handle of any of the seven types, and leaves it as it was before it was created.
  subroutine dnmf_destroy(handle)
    class(*), intent(inout) :: handle
    select type (handle)
    type is (dnmf_context)
      call c_context_destroy(taken(handle%it))
    type is (dnmf_settings)
      call c_settings_destroy(taken(handle%it))
    type is (dnmf_matrix)
      call c_matrix_destroy(taken(handle%it))
    type is (dnmf_dataset)
      call c_dataset_destroy(taken(handle%it))
    type is (dnmf_model)
      call c_model_destroy(taken(handle%it))
    type is (dnmf_session)
      call c_session_destroy(taken(handle%it))
    type is (dnmf_online)
      call c_online_destroy(taken(handle%it))
    end select
  end subroutine

  !> Without a communicator, this process alone. With mpi_f08, give comm%mpi_val.
  integer function dnmf_context_create(context, communicator) result(status)
    type(dnmf_context), intent(out) :: context
    integer, intent(in), optional :: communicator
    if (present(communicator)) then
      status = c_context_create_fortran(int(communicator, c_int), context%it)
    else
      status = c_context_create(context%it)
    end if
  end function

  !> A hook is the c_funloc of a bind(c) procedure, whose arguments are as in dnmf.h.
  integer function dnmf_context_on_message(context, hook, user) result(status)
    type(dnmf_context), intent(in) :: context
    type(c_funptr), value :: hook
    type(c_ptr), value :: user
    status = c_context_on_message(context%it, hook, user)
  end function

  integer function dnmf_context_on_progress(context, hook, user) result(status)
    type(dnmf_context), intent(in) :: context
    type(c_funptr), value :: hook
    type(c_ptr), value :: user
    status = c_context_on_progress(context%it, hook, user)
  end function

  integer function dnmf_context_on_interrupt(context, hook, user) result(status)
    type(dnmf_context), intent(in) :: context
    type(c_funptr), value :: hook
    type(c_ptr), value :: user
    status = c_context_on_interrupt(context%it, hook, user)
  end function

  integer function dnmf_settings_create(settings) result(status)
    type(dnmf_settings), intent(out) :: settings
    status = c_settings_create(settings%it)
  end function

  !> The value is a text, an integer, a real, a logical or a dnmf_matrix.
  integer function dnmf_set(settings, name, value) result(status)
    type(dnmf_settings), intent(in) :: settings
    character(*), intent(in) :: name
    class(*), intent(in) :: value
    select type (value)
    type is (character(*))
      status = c_set(settings%it, to_c(name), to_c(value))
    type is (integer(c_int32_t))
      status = c_set_integer(settings%it, to_c(name), int(value, c_int64_t))
    type is (integer(c_int64_t))
      status = c_set_integer(settings%it, to_c(name), value)
    type is (real(c_float))
      status = c_set_real(settings%it, to_c(name), real(value, c_double))
    type is (real(c_double))
      status = c_set_real(settings%it, to_c(name), value)
    type is (logical)
      status = c_set(settings%it, to_c(name), to_c(merge("yes", "no ", value)))
    type is (dnmf_matrix)
      status = c_set_matrix(settings%it, to_c(name), value%it)
    class default
      status = c_set(settings%it, to_c(trim(name)//" of that Fortran type"), to_c(""))
    end select
  end function

  integer function dense_singles(context, sharing, values, matrix) result(status)
    type(dnmf_context), intent(in) :: context
    integer, intent(in) :: sharing
    real(c_float), intent(in), pointer, asynchronous :: values(:, :)
    type(dnmf_matrix), intent(out) :: matrix
    status = dense(context, sharing, describe(values), matrix)
  end function

  integer function dense_doubles(context, sharing, values, matrix) result(status)
    type(dnmf_context), intent(in) :: context
    integer, intent(in) :: sharing
    real(c_double), intent(in), pointer, asynchronous :: values(:, :)
    type(dnmf_matrix), intent(out) :: matrix
    status = dense(context, sharing, describe(values), matrix)
  end function

  integer function dense_bytes(context, sharing, values, matrix) result(status)
    type(dnmf_context), intent(in) :: context
    integer, intent(in) :: sharing
    integer(c_int8_t), intent(in), pointer, asynchronous :: values(:, :)
    type(dnmf_matrix), intent(out) :: matrix
    status = dense(context, sharing, describe(values), matrix)
  end function

  integer function dense_shorts(context, sharing, values, matrix) result(status)
    type(dnmf_context), intent(in) :: context
    integer, intent(in) :: sharing
    integer(c_int16_t), intent(in), pointer, asynchronous :: values(:, :)
    type(dnmf_matrix), intent(out) :: matrix
    status = dense(context, sharing, describe(values), matrix)
  end function

  integer function dense(context, sharing, a, matrix) result(status)
    type(dnmf_context), intent(in) :: context
    integer, intent(in) :: sharing
    type(described), intent(in) :: a
    type(dnmf_matrix), intent(out) :: matrix
    status = c_matrix_dense(context%it, int(sharing, c_int), a%order, a%rows, a%cols, a%type, &
                            a%values, a%leading, matrix%it)
  end function

  integer function sparse_i4_i4_r4(context, sharing, order, width, offsets, indices, values, &
                                   matrix, base) result(status)
    type(dnmf_context), intent(in) :: context
    integer, intent(in) :: sharing, order, width
    integer(c_int32_t), intent(in), pointer, asynchronous :: offsets(:), indices(:)
    real(c_float), intent(in), pointer, asynchronous :: values(:)
    type(dnmf_matrix), intent(out) :: matrix
    integer, intent(in), optional :: base
    status = sparse(context, sharing, order, width, describe(offsets), describe(indices), &
                    describe(values), matrix, base)
  end function

  integer function sparse_i4_i4_r8(context, sharing, order, width, offsets, indices, values, &
                                   matrix, base) result(status)
    type(dnmf_context), intent(in) :: context
    integer, intent(in) :: sharing, order, width
    integer(c_int32_t), intent(in), pointer, asynchronous :: offsets(:), indices(:)
    real(c_double), intent(in), pointer, asynchronous :: values(:)
    type(dnmf_matrix), intent(out) :: matrix
    integer, intent(in), optional :: base
    status = sparse(context, sharing, order, width, describe(offsets), describe(indices), &
                    describe(values), matrix, base)
  end function

  integer function sparse_i4_i8_r4(context, sharing, order, width, offsets, indices, values, &
                                   matrix, base) result(status)
    type(dnmf_context), intent(in) :: context
    integer, intent(in) :: sharing, order, width
    integer(c_int32_t), intent(in), pointer, asynchronous :: offsets(:)
    integer(c_int64_t), intent(in), pointer, asynchronous :: indices(:)
    real(c_float), intent(in), pointer, asynchronous :: values(:)
    type(dnmf_matrix), intent(out) :: matrix
    integer, intent(in), optional :: base
    status = sparse(context, sharing, order, width, describe(offsets), describe(indices), &
                    describe(values), matrix, base)
  end function

  integer function sparse_i4_i8_r8(context, sharing, order, width, offsets, indices, values, &
                                   matrix, base) result(status)
    type(dnmf_context), intent(in) :: context
    integer, intent(in) :: sharing, order, width
    integer(c_int32_t), intent(in), pointer, asynchronous :: offsets(:)
    integer(c_int64_t), intent(in), pointer, asynchronous :: indices(:)
    real(c_double), intent(in), pointer, asynchronous :: values(:)
    type(dnmf_matrix), intent(out) :: matrix
    integer, intent(in), optional :: base
    status = sparse(context, sharing, order, width, describe(offsets), describe(indices), &
                    describe(values), matrix, base)
  end function

  integer function sparse_i8_i4_r4(context, sharing, order, width, offsets, indices, values, &
                                   matrix, base) result(status)
    type(dnmf_context), intent(in) :: context
    integer, intent(in) :: sharing, order, width
    integer(c_int64_t), intent(in), pointer, asynchronous :: offsets(:)
    integer(c_int32_t), intent(in), pointer, asynchronous :: indices(:)
    real(c_float), intent(in), pointer, asynchronous :: values(:)
    type(dnmf_matrix), intent(out) :: matrix
    integer, intent(in), optional :: base
    status = sparse(context, sharing, order, width, describe(offsets), describe(indices), &
                    describe(values), matrix, base)
  end function

  integer function sparse_i8_i4_r8(context, sharing, order, width, offsets, indices, values, &
                                   matrix, base) result(status)
    type(dnmf_context), intent(in) :: context
    integer, intent(in) :: sharing, order, width
    integer(c_int64_t), intent(in), pointer, asynchronous :: offsets(:)
    integer(c_int32_t), intent(in), pointer, asynchronous :: indices(:)
    real(c_double), intent(in), pointer, asynchronous :: values(:)
    type(dnmf_matrix), intent(out) :: matrix
    integer, intent(in), optional :: base
    status = sparse(context, sharing, order, width, describe(offsets), describe(indices), &
                    describe(values), matrix, base)
  end function

  integer function sparse_i8_i8_r4(context, sharing, order, width, offsets, indices, values, &
                                   matrix, base) result(status)
    type(dnmf_context), intent(in) :: context
    integer, intent(in) :: sharing, order, width
    integer(c_int64_t), intent(in), pointer, asynchronous :: offsets(:), indices(:)
    real(c_float), intent(in), pointer, asynchronous :: values(:)
    type(dnmf_matrix), intent(out) :: matrix
    integer, intent(in), optional :: base
    status = sparse(context, sharing, order, width, describe(offsets), describe(indices), &
                    describe(values), matrix, base)
  end function

  integer function sparse_i8_i8_r8(context, sharing, order, width, offsets, indices, values, &
                                   matrix, base) result(status)
    type(dnmf_context), intent(in) :: context
    integer, intent(in) :: sharing, order, width
    integer(c_int64_t), intent(in), pointer, asynchronous :: offsets(:), indices(:)
    real(c_double), intent(in), pointer, asynchronous :: values(:)
    type(dnmf_matrix), intent(out) :: matrix
    integer, intent(in), optional :: base
    status = sparse(context, sharing, order, width, describe(offsets), describe(indices), &
                    describe(values), matrix, base)
  end function

  integer function sparse(context, sharing, order, width, o, i, v, matrix, base) result(status)
    type(dnmf_context), intent(in) :: context
    integer, intent(in) :: sharing, order, width
    type(described), intent(in) :: o, i, v
    type(dnmf_matrix), intent(out) :: matrix
    integer, intent(in), optional :: base
    integer(c_int64_t) :: sides(2)
    integer(c_int) :: first, order_or_fault
    first = 1
    if (present(base)) first = int(base, c_int)
    sides = [o%rows - 1, int(width, c_int64_t)]
    if (order == DNMF_COLUMN_MAJOR) sides = sides([2, 1])
    order_or_fault = int(order, c_int)
    if (o%last - first > i%rows) order_or_fault = TOO_FEW_INDICES
    if (o%last - first > v%rows) order_or_fault = TOO_FEW_VALUES
    if (any([o%order, i%order, v%order] == NOT_CONTIGUOUS)) order_or_fault = NOT_CONTIGUOUS
    status = c_matrix_sparse(context%it, int(sharing, c_int), order_or_fault, sides(1), sides(2), &
                             o%type, o%values, i%type, i%values, v%type, v%values, first, matrix%it)
  end function

  integer function dnmf_matrix_set_labels(matrix, axis, labels) result(status)
    type(dnmf_matrix), intent(in) :: matrix
    integer, intent(in) :: axis
    character(*), intent(in) :: labels(:)
    character(len(labels) + 1, c_char), target :: ended(size(labels))
    type(c_ptr) :: places(size(labels))
    integer :: n
    do n = 1, size(labels)
      ended(n) = to_c(labels(n))
      places(n) = c_loc(ended(n) (1:1))
    end do
    status = c_matrix_set_labels(matrix%it, int(axis, c_int), size(labels, kind=c_int64_t), places)
  end function

  integer function dnmf_dataset_open(context, path, settings, dataset) result(status)
    type(dnmf_context), intent(in) :: context
    character(*), intent(in) :: path
    type(dnmf_settings), intent(in) :: settings
    type(dnmf_dataset), intent(out) :: dataset
    status = c_dataset_open(context%it, to_c(path), settings%it, dataset%it)
  end function

  integer function dnmf_dataset_create(context, matrix, settings, dataset) result(status)
    type(dnmf_context), intent(in) :: context
    type(dnmf_matrix), intent(in) :: matrix
    type(dnmf_settings), intent(in) :: settings
    type(dnmf_dataset), intent(out) :: dataset
    status = c_dataset_create(context%it, matrix%it, settings%it, dataset%it)
  end function

  integer function dnmf_dataset_forget_entries(dataset) result(status)
    type(dnmf_dataset), intent(in) :: dataset
    status = c_dataset_forget_entries(dataset%it)
  end function

  integer function dnmf_fit(dataset, settings, model) result(status)
    type(dnmf_dataset), intent(in) :: dataset
    type(dnmf_settings), intent(in) :: settings
    type(dnmf_model), intent(out) :: model
    status = c_fit(dataset%it, settings%it, model%it)
  end function

  integer function dnmf_select(dataset, settings, model) result(status)
    type(dnmf_dataset), intent(in) :: dataset
    type(dnmf_settings), intent(in) :: settings
    type(dnmf_model), intent(out) :: model
    status = c_select(dataset%it, settings%it, model%it)
  end function

  integer function dnmf_consensus(dataset, settings, model) result(status)
    type(dnmf_dataset), intent(in) :: dataset
    type(dnmf_settings), intent(in) :: settings
    type(dnmf_model), intent(out) :: model
    status = c_consensus(dataset%it, settings%it, model%it)
  end function

  integer function dnmf_transform(model, dataset, settings, transformed) result(status)
    type(dnmf_model), intent(in) :: model
    type(dnmf_dataset), intent(in) :: dataset
    type(dnmf_settings), intent(in) :: settings
    type(dnmf_model), intent(out) :: transformed
    status = c_transform(model%it, dataset%it, settings%it, transformed%it)
  end function

  integer function dnmf_attribute(dataset, settings, model) result(status)
    type(dnmf_dataset), intent(in) :: dataset
    type(dnmf_settings), intent(in) :: settings
    type(dnmf_model), intent(out) :: model
    status = c_attribute(dataset%it, settings%it, model%it)
  end function

  integer function dnmf_bootstrap(model, dataset, settings, with_intervals) result(status)
    type(dnmf_model), intent(in) :: model
    type(dnmf_dataset), intent(in) :: dataset
    type(dnmf_settings), intent(in) :: settings
    type(dnmf_model), intent(out) :: with_intervals
    status = c_bootstrap(model%it, dataset%it, settings%it, with_intervals%it)
  end function

  !> The position is 0 if the model has no such label.
  integer function dnmf_model_position(model, axis, label, position) result(status)
    type(dnmf_model), intent(in) :: model
    integer, intent(in) :: axis
    character(*), intent(in) :: label
    integer(c_int64_t), intent(out) :: position
    position = -1
    status = c_model_position(model%it, int(axis, c_int), to_c(label), position)
    position = position + 1
  end function

  !> There is a value for each row and each column. A position of 0 is a line that the model lacks.
  integer function dnmf_predict(model, rows, columns, values) result(status)
    type(dnmf_model), intent(in) :: model
    integer(c_int64_t), intent(in) :: rows(:), columns(:)
    real(c_double), intent(out) :: values(:)
    status = c_predict(model%it, common_size([size(rows), size(columns), size(values)]), rows - 1, &
                       columns - 1, values)
  end function

  !> It finds as many as `columns` has room for. Any that are left over are 0.
  integer function dnmf_recommend(model, row, excluded, columns, scores) result(status)
    type(dnmf_model), intent(in) :: model
    integer(c_int64_t), intent(in) :: row, excluded(:)
    integer(c_int64_t), intent(out) :: columns(:)
    real(c_double), intent(out) :: scores(:)
    columns = -1
    status = c_recommend(model%it, row - 1, size(excluded, kind=c_int64_t), excluded - 1, &
                         common_size([size(columns), size(scores)]), columns, scores)
    columns = columns + 1
  end function

  !> It is -1, which C refuses, for arrays of different sizes.
  integer(c_int64_t) function common_size(sizes)
    integer, intent(in) :: sizes(:)
    common_size = merge(sizes(1), -1, all(sizes == sizes(1)))
  end function

  integer function dnmf_run(context, verb, settings) result(status)
    type(dnmf_context), intent(in) :: context
    character(*), intent(in) :: verb
    type(dnmf_settings), intent(in) :: settings
    status = c_run(context%it, to_c(verb), settings%it)
  end function

  integer function dnmf_model_load(context, folder, model) result(status)
    type(dnmf_context), intent(in) :: context
    character(*), intent(in) :: folder
    type(dnmf_model), intent(out) :: model
    status = c_model_load(context%it, to_c(folder), model%it)
  end function

  integer function dnmf_model_save(model, folder, settings) result(status)
    type(dnmf_model), intent(in) :: model
    character(*), intent(in) :: folder
    type(dnmf_settings), intent(in) :: settings
    status = c_model_save(model%it, to_c(folder), settings%it)
  end function

  integer function dnmf_model_shape(model, rows, cols, rank) result(status)
    type(dnmf_model), intent(in) :: model
    integer(c_int64_t), intent(out) :: rows, cols, rank
    status = c_model_shape(model%it, rows, cols, rank)
  end function

  integer function dnmf_model_number(model, name, value) result(status)
    type(dnmf_model), intent(in) :: model
    character(*), intent(in) :: name
    real(c_double), intent(out) :: value
    status = c_model_number(model%it, to_c(name), value)
  end function

  integer function dnmf_model_record(model, text) result(status)
    type(dnmf_model), intent(in) :: model
    character(:), allocatable, intent(out) :: text
    type(c_ptr) :: place
    status = c_model_record(model%it, place)
    if (status == DNMF_OK) text = from_c(place)
  end function

  integer function dnmf_model_label(model, axis, position, text) result(status)
    type(dnmf_model), intent(in) :: model
    integer, intent(in) :: axis
    integer(c_int64_t), intent(in) :: position
    character(:), allocatable, intent(out) :: text
    type(c_ptr) :: place
    status = c_model_label(model%it, int(axis, c_int), position - 1, place)
    if (status == DNMF_OK) text = from_c(place)
  end function

  !> Which rows of DNMF_W, or columns of DNMF_H, this process has of a model or a session.
  integer function dnmf_part(fit, factor, first, count) result(status)
    class(*), intent(in) :: fit
    integer, intent(in) :: factor
    integer(c_int64_t), intent(out) :: first, count
    first = 0
    count = 0
    select type (fit)
    type is (dnmf_session)
      status = c_session_part(fit%it, int(factor, c_int), first, count)
    class default
      status = c_model_part(model_in(fit), int(factor, c_int), first, count)
    end select
    first = first + 1
  end function

  integer function copy_singles(fit, factor, values) result(status)
    class(*), intent(in) :: fit
    integer, intent(in) :: factor
    real(c_float), intent(inout), target :: values(:, :)
    status = copy(fit, int(factor, c_int), describe(values))
  end function

  integer function copy_doubles(fit, factor, values) result(status)
    class(*), intent(in) :: fit
    integer, intent(in) :: factor
    real(c_double), intent(inout), target :: values(:, :)
    status = copy(fit, int(factor, c_int), describe(values))
  end function

  integer function copy(fit, factor, a) result(status)
    class(*), intent(in) :: fit
    integer(c_int), intent(in) :: factor
    type(described), intent(in) :: a
    select type (fit)
    type is (dnmf_session)
      status = c_session_copy(fit%it, factor, a%order, a%rows, a%cols, a%type, a%values, a%leading)
    type is (dnmf_online)
      status = c_online_copy(fit%it, factor, a%order, a%rows, a%cols, a%type, a%values, a%leading)
    class default
      status = c_model_copy(model_in(fit), factor, a%order, a%rows, a%cols, a%type, a%values, &
                            a%leading)
    end select
  end function

  integer function dnmf_session_create(dataset, settings, session) result(status)
    type(dnmf_dataset), intent(in) :: dataset
    type(dnmf_settings), intent(in) :: settings
    type(dnmf_session), intent(out) :: session
    status = c_session_create(dataset%it, settings%it, session%it)
  end function

  integer function dnmf_session_step(session, iterations, goes_on) result(status)
    type(dnmf_session), intent(in) :: session
    integer, intent(in) :: iterations
    logical, intent(out), optional :: goes_on
    integer(c_int) :: more
    more = 0
    status = c_session_step(session%it, int(iterations, c_int64_t), more)
    if (present(goes_on)) goes_on = more /= 0
  end function

  integer function dnmf_session_solve(session) result(status)
    type(dnmf_session), intent(in) :: session
    status = c_session_solve(session%it)
  end function

  integer function dnmf_session_refit(session) result(status)
    type(dnmf_session), intent(in) :: session
    status = c_session_refit(session%it)
  end function

  integer function dnmf_session_progress(session, iteration, loss) result(status)
    type(dnmf_session), intent(in) :: session
    integer(c_int64_t), intent(out) :: iteration
    real(c_double), intent(out) :: loss
    status = c_session_progress(session%it, iteration, loss)
  end function

  integer function dnmf_session_model(session, model) result(status)
    type(dnmf_session), intent(in) :: session
    type(dnmf_model), intent(out) :: model
    status = c_session_model(session%it, model%it)
  end function

  integer function dnmf_session_checkpoint(session, folder) result(status)
    type(dnmf_session), intent(in) :: session
    character(*), intent(in) :: folder
    status = c_session_checkpoint(session%it, to_c(folder))
  end function

  !> The global numbers count from 1.
  integer function dnmf_matrix_numbered(context, own, axis, ids, matrix) result(status)
    type(dnmf_context), intent(in) :: context
    type(dnmf_matrix), intent(in) :: own
    integer, intent(in) :: axis
    integer(c_int64_t), intent(in) :: ids(:)
    type(dnmf_matrix), intent(out) :: matrix
    status = c_matrix_numbered(context%it, own%it, int(axis, c_int), size(ids, kind=c_int64_t), &
                               ids - 1, matrix%it)
  end function

  integer function online_of_size(context, rows, settings, online) result(status)
    type(dnmf_context), intent(in) :: context
    integer, intent(in) :: rows
    type(dnmf_settings), intent(in) :: settings
    type(dnmf_online), intent(out) :: online
    status = c_online_create(context%it, int(rows, c_int64_t), c_null_ptr, settings%it, online%it)
  end function

  integer function online_of_numbers(context, ids, settings, online) result(status)
    type(dnmf_context), intent(in) :: context
    integer(c_int64_t), intent(in) :: ids(:)
    type(dnmf_settings), intent(in) :: settings
    type(dnmf_online), intent(out) :: online
    integer(c_int64_t), target :: from_zero(size(ids) + 1)  ! An empty array has no address.
    from_zero(:size(ids)) = ids - 1
    status = c_online_create(context%it, size(ids, kind=c_int64_t), c_loc(from_zero), &
                             settings%it, online%it)
  end function

  integer function add_alone(online, piece) result(status)
    type(dnmf_online), intent(in) :: online
    type(dnmf_matrix), intent(in) :: piece
    status = add(online, piece, described())
  end function

  integer function add_singles(online, piece, coefficients) result(status)
    type(dnmf_online), intent(in) :: online
    type(dnmf_matrix), intent(in) :: piece
    real(c_float), intent(inout), target :: coefficients(:, :)
    status = add(online, piece, describe(coefficients))
  end function

  integer function add_doubles(online, piece, coefficients) result(status)
    type(dnmf_online), intent(in) :: online
    type(dnmf_matrix), intent(in) :: piece
    real(c_double), intent(inout), target :: coefficients(:, :)
    status = add(online, piece, describe(coefficients))
  end function

  integer function add(online, piece, a) result(status)
    type(dnmf_online), intent(in) :: online
    type(dnmf_matrix), intent(in) :: piece
    type(described), intent(in) :: a
    status = c_online_add(online%it, piece%it, a%order, a%rows, a%cols, a%type, a%values, a%leading)
  end function

  integer function dnmf_online_progress(online, lines, relative_error) result(status)
    type(dnmf_online), intent(in) :: online
    integer(c_int64_t), intent(out) :: lines
    real(c_double), intent(out) :: relative_error
    status = c_online_progress(online%it, lines, relative_error)
  end function

  integer function dnmf_online_checkpoint(online, folder) result(status)
    type(dnmf_online), intent(in) :: online
    character(*), intent(in) :: folder
    status = c_online_checkpoint(online%it, to_c(folder))
  end function

  integer function dnmf_online_resume(online, folder, found) result(status)
    type(dnmf_online), intent(in) :: online
    character(*), intent(in) :: folder
    logical, intent(out), optional :: found
    integer(c_int) :: was_there
    was_there = 0
    status = c_online_resume(online%it, to_c(folder), was_there)
    if (present(found)) found = was_there /= 0
  end function

  !> Null for anything but a model, which C then refuses.
  type(c_ptr) function model_in(fit)
    class(*), intent(in) :: fit
    model_in = c_null_ptr
    select type (fit)
    type is (dnmf_model)
      model_in = fit%it
    end select
  end function

  type(c_ptr) function taken(handle)
    type(c_ptr), intent(inout) :: handle
    taken = handle
    handle = c_null_ptr
  end function

end module
