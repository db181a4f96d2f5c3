!> The constants and functions of dnmf.h as Fortran sees them, and Fortran's texts and arrays as C
!> wants them. Programs use the module dnmf instead.
module dnmf_c
  use, intrinsic :: iso_c_binding
  implicit none

  integer, parameter :: DNMF_OK = 0, DNMF_FAILED = 1, DNMF_BAD_INPUT = 2, DNMF_INTERRUPTED = 3
  integer, parameter :: DNMF_FLOAT32 = 11, DNMF_FLOAT64 = 12, DNMF_INT32 = 13, DNMF_INT64 = 14
  integer, parameter :: DNMF_INT8 = 16, DNMF_INT16 = 18
  integer, parameter :: DNMF_ROW_MAJOR = 21, DNMF_COLUMN_MAJOR = 22
  integer, parameter :: DNMF_W = 31, DNMF_H = 32
  integer, parameter :: DNMF_W_LOW = 33, DNMF_W_HIGH = 34, DNMF_H_LOW = 35, DNMF_H_HIGH = 36, &
                        DNMF_ROW_ERRORS = 37, DNMF_COLUMN_ERRORS = 38
  integer, parameter :: DNMF_ROWS = 41, DNMF_COLUMNS = 42
  integer, parameter :: DNMF_WHOLE = 0, DNMF_BY_ROWS = -1, DNMF_BY_COLUMNS = -2
  integer, parameter :: DNMF_ANSWER = 51, DNMF_NOTE = 52, DNMF_WARNING = 53

  !> These go to C in place of an order, so that it refuses the call on every process.
  integer, parameter :: NOT_CONTIGUOUS = -1, TOO_FEW_INDICES = -2, TOO_FEW_VALUES = -3

  !> An array as C wants it described. A list is one column.
  type :: described
    integer(c_int) :: order = DNMF_COLUMN_MAJOR, type = 0
    integer(c_int64_t) :: rows = 0, cols = 0, leading = 0
    integer(c_int64_t) :: last = 0  !< the last of a list of integers
    type(c_ptr) :: values = c_null_ptr
  end type

  interface describe
    module procedure describe_singles, describe_doubles, describe_int32_list, describe_int64_list, &
                     describe_single_list, describe_double_list, describe_bytes, describe_shorts
  end interface

  interface
    type(c_ptr) function c_version() bind(c, name="dnmf_version")
      import
    end function
    type(c_ptr) function c_message() bind(c, name="dnmf_message")
      import
    end function
    integer(c_int) function c_context_create(context) bind(c, name="dnmf_context_create")
      import
      type(c_ptr), intent(out) :: context
    end function
    integer(c_int) function c_context_create_fortran(communicator, context) &
        bind(c, name="dnmf_context_create_fortran")
      import
      integer(c_int), value :: communicator
      type(c_ptr), intent(out) :: context
    end function
    integer(c_int) function c_context_on_message(context, hook, user) &
        bind(c, name="dnmf_context_on_message")
      import
      type(c_ptr), value :: context, user
      type(c_funptr), value :: hook
    end function
    integer(c_int) function c_context_on_progress(context, hook, user) &
        bind(c, name="dnmf_context_on_progress")
      import
      type(c_ptr), value :: context, user
      type(c_funptr), value :: hook
    end function
    integer(c_int) function c_context_on_interrupt(context, hook, user) &
        bind(c, name="dnmf_context_on_interrupt")
      import
      type(c_ptr), value :: context, user
      type(c_funptr), value :: hook
    end function
    subroutine c_context_destroy(context) bind(c, name="dnmf_context_destroy")
      import
      type(c_ptr), value :: context
    end subroutine
    integer(c_int) function c_settings_create(settings) bind(c, name="dnmf_settings_create")
      import
      type(c_ptr), intent(out) :: settings
    end function
    integer(c_int) function c_set(settings, name, text) bind(c, name="dnmf_set")
      import
      type(c_ptr), value :: settings
      character(kind=c_char), intent(in) :: name(*), text(*)
    end function
    integer(c_int) function c_set_integer(settings, name, value) bind(c, name="dnmf_set_integer")
      import
      type(c_ptr), value :: settings
      character(kind=c_char), intent(in) :: name(*)
      integer(c_int64_t), value :: value
    end function
    integer(c_int) function c_set_real(settings, name, value) bind(c, name="dnmf_set_real")
      import
      type(c_ptr), value :: settings
      character(kind=c_char), intent(in) :: name(*)
      real(c_double), value :: value
    end function
    integer(c_int) function c_set_matrix(settings, name, matrix) bind(c, name="dnmf_set_matrix")
      import
      type(c_ptr), value :: settings, matrix
      character(kind=c_char), intent(in) :: name(*)
    end function
    subroutine c_settings_destroy(settings) bind(c, name="dnmf_settings_destroy")
      import
      type(c_ptr), value :: settings
    end subroutine
    integer(c_int) function c_matrix_dense(context, sharing, order, rows, cols, type, values, &
        leading, matrix) bind(c, name="dnmf_matrix_dense")
      import
      type(c_ptr), value :: context, values
      integer(c_int), value :: sharing, order, type
      integer(c_int64_t), value :: rows, cols, leading
      type(c_ptr), intent(out) :: matrix
    end function
    integer(c_int) function c_matrix_sparse(context, sharing, order, rows, cols, offset_type, &
        offsets, index_type, indices, type, values, base, matrix) &
        bind(c, name="dnmf_matrix_sparse")
      import
      type(c_ptr), value :: context, offsets, indices, values
      integer(c_int), value :: sharing, order, offset_type, index_type, type, base
      integer(c_int64_t), value :: rows, cols
      type(c_ptr), intent(out) :: matrix
    end function
    integer(c_int) function c_matrix_set_labels(matrix, axis, count, labels) &
        bind(c, name="dnmf_matrix_set_labels")
      import
      type(c_ptr), value :: matrix
      integer(c_int), value :: axis
      integer(c_int64_t), value :: count
      type(c_ptr), intent(in) :: labels(*)
    end function
    subroutine c_matrix_destroy(matrix) bind(c, name="dnmf_matrix_destroy")
      import
      type(c_ptr), value :: matrix
    end subroutine
    integer(c_int) function c_dataset_open(context, path, settings, dataset) &
        bind(c, name="dnmf_dataset_open")
      import
      type(c_ptr), value :: context, settings
      character(kind=c_char), intent(in) :: path(*)
      type(c_ptr), intent(out) :: dataset
    end function
    integer(c_int) function c_dataset_create(context, matrix, settings, dataset) &
        bind(c, name="dnmf_dataset_create")
      import
      type(c_ptr), value :: context, matrix, settings
      type(c_ptr), intent(out) :: dataset
    end function
    integer(c_int) function c_dataset_forget_entries(dataset) &
        bind(c, name="dnmf_dataset_forget_entries")
      import
      type(c_ptr), value :: dataset
    end function
    subroutine c_dataset_destroy(dataset) bind(c, name="dnmf_dataset_destroy")
      import
      type(c_ptr), value :: dataset
    end subroutine
    integer(c_int) function c_fit(dataset, settings, model) bind(c, name="dnmf_fit")
      import
      type(c_ptr), value :: dataset, settings
      type(c_ptr), intent(out) :: model
    end function
    integer(c_int) function c_select(dataset, settings, model) bind(c, name="dnmf_select")
      import
      type(c_ptr), value :: dataset, settings
      type(c_ptr), intent(out) :: model
    end function
    integer(c_int) function c_consensus(dataset, settings, model) bind(c, name="dnmf_consensus")
      import
      type(c_ptr), value :: dataset, settings
      type(c_ptr), intent(out) :: model
    end function
    integer(c_int) function c_transform(model, dataset, settings, result) &
        bind(c, name="dnmf_transform")
      import
      type(c_ptr), value :: model, dataset, settings
      type(c_ptr), intent(out) :: result
    end function
    integer(c_int) function c_attribute(dataset, settings, model) bind(c, name="dnmf_attribute")
      import
      type(c_ptr), value :: dataset, settings
      type(c_ptr), intent(out) :: model
    end function
    integer(c_int) function c_bootstrap(model, dataset, settings, result) &
        bind(c, name="dnmf_bootstrap")
      import
      type(c_ptr), value :: model, dataset, settings
      type(c_ptr), intent(out) :: result
    end function
    integer(c_int) function c_model_position(model, axis, label, position) &
        bind(c, name="dnmf_model_position")
      import
      type(c_ptr), value :: model
      integer(c_int), value :: axis
      character(kind=c_char), intent(in) :: label(*)
      integer(c_int64_t), intent(out) :: position
    end function
    integer(c_int) function c_predict(model, count, rows, columns, values) &
        bind(c, name="dnmf_predict")
      import
      type(c_ptr), value :: model
      integer(c_int64_t), value :: count
      integer(c_int64_t), intent(in) :: rows(*), columns(*)
      real(c_double), intent(out) :: values(*)
    end function
    integer(c_int) function c_recommend(model, row, excluded_count, excluded, count, columns, &
        scores) bind(c, name="dnmf_recommend")
      import
      type(c_ptr), value :: model
      integer(c_int64_t), value :: row, excluded_count, count
      integer(c_int64_t), intent(in) :: excluded(*)
      integer(c_int64_t), intent(out) :: columns(*)
      real(c_double), intent(out) :: scores(*)
    end function
    integer(c_int) function c_run(context, verb, settings) bind(c, name="dnmf_run")
      import
      type(c_ptr), value :: context, settings
      character(kind=c_char), intent(in) :: verb(*)
    end function
    integer(c_int) function c_model_load(context, folder, model) bind(c, name="dnmf_model_load")
      import
      type(c_ptr), value :: context
      character(kind=c_char), intent(in) :: folder(*)
      type(c_ptr), intent(out) :: model
    end function
    integer(c_int) function c_model_save(model, folder, settings) bind(c, name="dnmf_model_save")
      import
      type(c_ptr), value :: model, settings
      character(kind=c_char), intent(in) :: folder(*)
    end function
    integer(c_int) function c_model_shape(model, rows, cols, rank) &
        bind(c, name="dnmf_model_shape")
      import
      type(c_ptr), value :: model
      integer(c_int64_t), intent(inout) :: rows, cols, rank
    end function
    integer(c_int) function c_model_part(model, factor, first, count) &
        bind(c, name="dnmf_model_part")
      import
      type(c_ptr), value :: model
      integer(c_int), value :: factor
      integer(c_int64_t), intent(inout) :: first, count
    end function
    integer(c_int) function c_model_copy(model, factor, order, rows, cols, type, values, &
        leading) bind(c, name="dnmf_model_copy")
      import
      type(c_ptr), value :: model, values
      integer(c_int), value :: factor, order, type
      integer(c_int64_t), value :: rows, cols, leading
    end function
    integer(c_int) function c_model_number(model, name, value) bind(c, name="dnmf_model_number")
      import
      type(c_ptr), value :: model
      character(kind=c_char), intent(in) :: name(*)
      real(c_double), intent(inout) :: value
    end function
    integer(c_int) function c_model_record(model, text) bind(c, name="dnmf_model_record")
      import
      type(c_ptr), value :: model
      type(c_ptr), intent(out) :: text
    end function
    integer(c_int) function c_model_label(model, axis, position, text) &
        bind(c, name="dnmf_model_label")
      import
      type(c_ptr), value :: model
      integer(c_int), value :: axis
      integer(c_int64_t), value :: position
      type(c_ptr), intent(out) :: text
    end function
    subroutine c_model_destroy(model) bind(c, name="dnmf_model_destroy")
      import
      type(c_ptr), value :: model
    end subroutine
    integer(c_int) function c_session_create(dataset, settings, session) &
        bind(c, name="dnmf_session_create")
      import
      type(c_ptr), value :: dataset, settings
      type(c_ptr), intent(out) :: session
    end function
    integer(c_int) function c_session_step(session, iterations, goes_on) &
        bind(c, name="dnmf_session_step")
      import
      type(c_ptr), value :: session
      integer(c_int64_t), value :: iterations
      integer(c_int), intent(inout) :: goes_on
    end function
    integer(c_int) function c_session_solve(session) bind(c, name="dnmf_session_solve")
      import
      type(c_ptr), value :: session
    end function
    integer(c_int) function c_session_refit(session) bind(c, name="dnmf_session_refit")
      import
      type(c_ptr), value :: session
    end function
    integer(c_int) function c_session_progress(session, iteration, loss) &
        bind(c, name="dnmf_session_progress")
      import
      type(c_ptr), value :: session
      integer(c_int64_t), intent(inout) :: iteration
      real(c_double), intent(inout) :: loss
    end function
    integer(c_int) function c_session_part(session, factor, first, count) &
        bind(c, name="dnmf_session_part")
      import
      type(c_ptr), value :: session
      integer(c_int), value :: factor
      integer(c_int64_t), intent(inout) :: first, count
    end function
    integer(c_int) function c_session_copy(session, factor, order, rows, cols, type, values, &
        leading) bind(c, name="dnmf_session_copy")
      import
      type(c_ptr), value :: session, values
      integer(c_int), value :: factor, order, type
      integer(c_int64_t), value :: rows, cols, leading
    end function
    integer(c_int) function c_session_model(session, model) bind(c, name="dnmf_session_model")
      import
      type(c_ptr), value :: session
      type(c_ptr), intent(out) :: model
    end function
    subroutine c_session_destroy(session) bind(c, name="dnmf_session_destroy")
      import
      type(c_ptr), value :: session
    end subroutine
    integer(c_int) function c_session_checkpoint(session, folder) &
        bind(c, name="dnmf_session_checkpoint")
      import
      type(c_ptr), value :: session
      character(kind=c_char), intent(in) :: folder(*)
    end function
    integer(c_int) function c_matrix_numbered(context, own, axis, count, ids, matrix) &
        bind(c, name="dnmf_matrix_numbered")
      import
      type(c_ptr), value :: context, own
      integer(c_int), value :: axis
      integer(c_int64_t), value :: count
      integer(c_int64_t), intent(in) :: ids(*)
      type(c_ptr), intent(out) :: matrix
    end function
    integer(c_int) function c_online_create(context, size, ids, settings, online) &
        bind(c, name="dnmf_online_create")
      import
      type(c_ptr), value :: context, ids, settings
      integer(c_int64_t), value :: size
      type(c_ptr), intent(out) :: online
    end function
    integer(c_int) function c_online_add(online, piece, order, rows, cols, type, values, leading) &
        bind(c, name="dnmf_online_add")
      import
      type(c_ptr), value :: online, piece, values
      integer(c_int), value :: order, type
      integer(c_int64_t), value :: rows, cols, leading
    end function
    integer(c_int) function c_online_copy(online, factor, order, rows, cols, type, values, &
        leading) bind(c, name="dnmf_online_copy")
      import
      type(c_ptr), value :: online, values
      integer(c_int), value :: factor, order, type
      integer(c_int64_t), value :: rows, cols, leading
    end function
    integer(c_int) function c_online_progress(online, lines, relative_error) &
        bind(c, name="dnmf_online_progress")
      import
      type(c_ptr), value :: online
      integer(c_int64_t), intent(out) :: lines
      real(c_double), intent(out) :: relative_error
    end function
    integer(c_int) function c_online_checkpoint(online, folder) &
        bind(c, name="dnmf_online_checkpoint")
      import
      type(c_ptr), value :: online
      character(kind=c_char), intent(in) :: folder(*)
    end function
    integer(c_int) function c_online_resume(online, folder, found) &
        bind(c, name="dnmf_online_resume")
      import
      type(c_ptr), value :: online
      character(kind=c_char), intent(in) :: folder(*)
      integer(c_int), intent(out) :: found
    end function
    subroutine c_online_destroy(online) bind(c, name="dnmf_online_destroy")
      import
      type(c_ptr), value :: online
    end subroutine
    integer(c_size_t) function c_length(text) bind(c, name="strlen")
      import
      type(c_ptr), value :: text
    end function
  end interface

contains

  !> Without its trailing blanks, and ended as C expects.
  pure function to_c(text)
    character(*), intent(in) :: text
    character(len_trim(text) + 1, c_char) :: to_c
    to_c = trim(text)//c_null_char
  end function

  function from_c(place) result(text)
    type(c_ptr), intent(in) :: place
    character(:), allocatable :: text
    character(kind=c_char), pointer :: letters(:)
    integer :: n, lacking
    call c_f_pointer(place, letters, [c_length(place)])
    allocate (character(size(letters)) :: text, stat=lacking)
    if (lacking /= 0) error stop "out of memory"
    do n = 1, size(letters)
      text(n:n) = letters(n)
    end do
  end function

  type(described) function describe_singles(a) result(it)
    real(c_float), intent(in), pointer :: a(:, :)
    real(c_float), pointer :: b(:, :)
    it = described(type=DNMF_FLOAT32)
    if (.not. associated(a)) return
    b(1:, 1:) => a
    it%rows = size(b, 1, c_int64_t)
    it%cols = size(b, 2, c_int64_t)
    if (it%rows*it%cols == 0) return
    call locate(it, 4, c_loc(b(1, 1)), c_loc(b(it%rows, 1)), c_loc(b(1, min(2_c_int64_t, it%cols))))
    if (it%rows == 1) call check_row(it, c_loc(b(1, it%cols)), c_loc(b(1:1, it%cols)))
  end function

  type(described) function describe_doubles(a) result(it)
    real(c_double), intent(in), pointer :: a(:, :)
    real(c_double), pointer :: b(:, :)
    it = described(type=DNMF_FLOAT64)
    if (.not. associated(a)) return
    b(1:, 1:) => a
    it%rows = size(b, 1, c_int64_t)
    it%cols = size(b, 2, c_int64_t)
    if (it%rows*it%cols == 0) return
    call locate(it, 8, c_loc(b(1, 1)), c_loc(b(it%rows, 1)), c_loc(b(1, min(2_c_int64_t, it%cols))))
    if (it%rows == 1) call check_row(it, c_loc(b(1, it%cols)), c_loc(b(1:1, it%cols)))
  end function

  type(described) function describe_bytes(a) result(it)
    integer(c_int8_t), intent(in), pointer :: a(:, :)
    integer(c_int8_t), pointer :: b(:, :)
    it = described(type=DNMF_INT8)
    if (.not. associated(a)) return
    b(1:, 1:) => a
    it%rows = size(b, 1, c_int64_t)
    it%cols = size(b, 2, c_int64_t)
    if (it%rows*it%cols == 0) return
    call locate(it, 1, c_loc(b(1, 1)), c_loc(b(it%rows, 1)), c_loc(b(1, min(2_c_int64_t, it%cols))))
    if (it%rows == 1) call check_row(it, c_loc(b(1, it%cols)), c_loc(b(1:1, it%cols)))
  end function

  type(described) function describe_shorts(a) result(it)
    integer(c_int16_t), intent(in), pointer :: a(:, :)
    integer(c_int16_t), pointer :: b(:, :)
    it = described(type=DNMF_INT16)
    if (.not. associated(a)) return
    b(1:, 1:) => a
    it%rows = size(b, 1, c_int64_t)
    it%cols = size(b, 2, c_int64_t)
    if (it%rows*it%cols == 0) return
    call locate(it, 2, c_loc(b(1, 1)), c_loc(b(it%rows, 1)), c_loc(b(1, min(2_c_int64_t, it%cols))))
    if (it%rows == 1) call check_row(it, c_loc(b(1, it%cols)), c_loc(b(1:1, it%cols)))
  end function

  type(described) function describe_int32_list(a) result(it)
    integer(c_int32_t), intent(in), pointer :: a(:)
    it = described(type=DNMF_INT32, cols=1)
    if (associated(a)) it%rows = size(a, kind=c_int64_t)
    if (it%rows == 0) return
    it%last = a(ubound(a, 1, c_int64_t))
    call locate(it, 4, c_loc(a(lbound(a, 1, c_int64_t))), c_loc(a(ubound(a, 1, c_int64_t))))
  end function

  type(described) function describe_int64_list(a) result(it)
    integer(c_int64_t), intent(in), pointer :: a(:)
    it = described(type=DNMF_INT64, cols=1)
    if (associated(a)) it%rows = size(a, kind=c_int64_t)
    if (it%rows == 0) return
    it%last = a(ubound(a, 1, c_int64_t))
    call locate(it, 8, c_loc(a(lbound(a, 1, c_int64_t))), c_loc(a(ubound(a, 1, c_int64_t))))
  end function

  type(described) function describe_single_list(a) result(it)
    real(c_float), intent(in), pointer :: a(:)
    it = described(type=DNMF_FLOAT32, cols=1)
    if (associated(a)) it%rows = size(a, kind=c_int64_t)
    if (it%rows == 0) return
    call locate(it, 4, c_loc(a(lbound(a, 1, c_int64_t))), c_loc(a(ubound(a, 1, c_int64_t))))
  end function

  type(described) function describe_double_list(a) result(it)
    real(c_double), intent(in), pointer :: a(:)
    it = described(type=DNMF_FLOAT64, cols=1)
    if (associated(a)) it%rows = size(a, kind=c_int64_t)
    if (it%rows == 0) return
    call locate(it, 8, c_loc(a(lbound(a, 1, c_int64_t))), c_loc(a(ubound(a, 1, c_int64_t))))
  end function

  !> Finds the strides of an array from where its first column begins and ends, and its second begins.
  subroutine locate(it, bytes, first, column_end, next_column)
    type(described), intent(inout) :: it
    integer, intent(in) :: bytes
    type(c_ptr), intent(in) :: first, column_end
    type(c_ptr), intent(in), optional :: next_column
    integer(c_intptr_t) :: start, across
    start = transfer(first, 0_c_intptr_t)
    across = 0
    if (present(next_column)) across = transfer(next_column, start) - start
    it%values = first
    it%leading = across/bytes
    if (transfer(column_end, start) - start /= (it%rows - 1)*bytes .or. it%leading*bytes /= across) then
      it%order = NOT_CONTIGUOUS
    end if
  end subroutine

  !> A single row is contiguous in each column even if it is a component, as in grid%density, but
  !> gfortran then points at the wrong one. It also gives two places for the row's last entry.
  subroutine check_row(it, as_entry, as_section)
    type(described), intent(inout) :: it
    type(c_ptr), intent(in) :: as_entry, as_section
    if (.not. c_associated(as_entry, as_section)) it%order = NOT_CONTIGUOUS
  end subroutine

end module
