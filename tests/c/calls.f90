! Calls what the Fortran module adds to the C interface: arrays, texts, and positions from 1. These
! calls are also the pins of what the manual shows.
program calls
  use, intrinsic :: iso_c_binding
  use dnmf
  implicit none

  ! Rows (1, 2, 0, 0), (0, 1, 3, 1) and (2, 5, 3, 1), the last in no order.
  integer, target :: offsets(4) = [1, 3, 6, 10]
  integer(c_int64_t), target :: indices(9) = [1, 2, 2, 3, 4, 4, 1, 3, 2]
  real(c_double), target :: values(9) = [1, 2, 1, 3, 1, 1, 2, 3, 5], known(1, 4), w(3, 2), h(2, 4)
  real, target :: wide(6, 4) = 1
  type :: cell
    real :: speed = 1, density = 2
  end type
  type(cell), target :: grid(6, 4), items(9)
  real, target :: haloed(-1:4, 0:3)
  type(dnmf_context) :: context
  type(dnmf_settings) :: settings, defaults
  type(dnmf_matrix) :: matrix, component
  type(dnmf_dataset) :: dataset
  type(dnmf_model) :: model, loaded, transformed
  type(dnmf_session) :: session
  type(dnmf_online) :: online
  real(c_double), target :: snapshots(3, 2) = reshape([1, 2, 4, 2, 4, 8], [3, 2])
  character(:), allocatable :: text
  integer(c_int64_t) :: rows, cols, rank, first, count
  real(c_double) :: error
  logical :: goes_on
  integer(c_int16_t), target :: shorts(2, 4) = &
    reshape(int([300, 30, 600, 60, 0, 0, 0, 0], c_int16_t), [2, 4])
  integer(c_int64_t) :: best(4)
  real(c_double) :: scores(4)

  call ok(dnmf_context_create(context))
  call ok(dnmf_context_on_message(context, c_null_funptr, c_null_ptr))
  call ok(dnmf_context_on_progress(context, c_null_funptr, c_null_ptr))
  call ok(dnmf_context_on_interrupt(context, c_null_funptr, c_null_ptr))
  call ok(dnmf_settings_create(settings))
  call expect(index(dnmf_version(), ".") > 0, "the version")
  call refused(dnmf_set(settings, "rank", 2.5), "`rank`")
  call refused(dnmf_set(settings, "rank", (1.0, 1.0)), "Fortran type")
  call refused(dnmf_matrix_dense(context, DNMF_WHOLE, wide(1:6:2, :), matrix), "contiguous")
  call refused(dnmf_matrix_dense(context, DNMF_WHOLE, grid%density, matrix), "contiguous")
  call refused(dnmf_matrix_dense(context, DNMF_WHOLE, grid(2:2, :)%density, matrix), "contiguous")
  call refused(dnmf_matrix_sparse(context, DNMF_WHOLE, DNMF_ROW_MAJOR, 4, offsets, indices, &
                                  items%density, matrix), "contiguous")
  call refused(dnmf_matrix_sparse(context, DNMF_WHOLE, DNMF_ROW_MAJOR, 4, offsets, indices(:8), &
                                  values, matrix), "indices")
  call refused(dnmf_matrix_sparse(context, DNMF_WHOLE, DNMF_ROW_MAJOR, 4, offsets, indices, &
                                  values(:8), matrix), "values")
  call refused(dnmf_dataset_open(context, "nowhere.npy   ", defaults, dataset), "nowhere.npy")
  call refused(dnmf_run(context, "fit", defaults), "`input`")

  known(1, :) = [1, 2, 0, 0]
  call ok(dnmf_matrix_dense(context, DNMF_WHOLE, known, component))
  call ok(dnmf_set(settings, "rank", 2_c_int64_t))
  call ok(dnmf_set(settings, "solver", "hals  "))
  call ok(dnmf_set(settings, "tolerance", 1d-9))
  call ok(dnmf_set(settings, "missing", .false.))
  call ok(dnmf_matrix_sparse(context, DNMF_BY_ROWS, DNMF_ROW_MAJOR, 4, offsets, indices, values, &
                             matrix))
  call ok(dnmf_matrix_set_labels(matrix, DNMF_ROWS, ["ant ", "bee ", "wasp"]))
  call ok(dnmf_dataset_create(context, matrix, defaults, dataset))
  call ok(dnmf_dataset_forget_entries(dataset))
  call refused(dnmf_select(dataset, defaults, model), "`ranks`")
  call refused(dnmf_consensus(dataset, defaults, model), "`rank`")
  call ok(dnmf_set(settings, "fixed_h", component))
  call ok(dnmf_fit(dataset, settings, model))

  call ok(dnmf_model_shape(model, rows, cols, rank))
  call ok(dnmf_part(model, DNMF_W, first, count))
  call expect(all([rows, cols, rank, first, count] == [3, 4, 2, 1, 3]), "the shapes")
  call ok(dnmf_copy(model, DNMF_W, w))
  call ok(dnmf_copy(model, DNMF_H, h))
  call expect(norm2(matmul(w(3, :), h) - [2, 5, 3, 1]) < 1e-3, "the fit")
  call expect(norm2(h(1, :) - known(1, :)) < 1e-12, "the fixed component")
  call refused(dnmf_copy(model, DNMF_H, w), "2 x 4")
  call ok(dnmf_model_label(model, DNMF_ROWS, 2_c_int64_t, text))
  call expect(text == "bee" .and. len(text) == 3, "a label")
  call ok(dnmf_model_record(model, text))
  call expect(index(text, '"hals"') > 0, "the record")

  call ok(dnmf_model_save(model, "fortran-model", defaults))
  call ok(dnmf_model_load(context, "fortran-model", loaded))
  call ok(dnmf_transform(loaded, dataset, defaults, transformed))
  call ok(dnmf_model_number(transformed, "relative_error", error))
  call expect(error < 1e-3, "the transform")

  call ok(dnmf_session_create(dataset, settings, session))
  call ok(dnmf_session_step(session, 1, goes_on))
  call ok(dnmf_session_progress(session, count, error))
  call expect(goes_on .and. count == 1, "a step")
  call ok(dnmf_part(session, DNMF_H, first, count))
  call expect(first == 1 .and. count == 4, "a session's part")
  call dnmf_destroy(model)
  call dnmf_destroy(model)
  call ok(dnmf_session_model(session, model))

  ! An array is taken whole, whatever its lower bounds.
  haloed = 3
  haloed(-1, :) = 6
  call ok(dnmf_matrix_dense(context, DNMF_WHOLE, haloed, matrix))
  call ok(dnmf_dataset_create(context, matrix, defaults, dataset))
  call ok(dnmf_settings_create(settings))
  call ok(dnmf_set(settings, "rank", 1))
  call ok(dnmf_fit(dataset, settings, model))
  call ok(dnmf_copy(model, DNMF_W, wide(:, 1:1)))
  call expect(abs(wide(1, 1)/wide(6, 1) - 2) < 1e-4, "the bounds")

  ! Positions count from 1 in predictions too, and 0 is none.
  call ok(dnmf_matrix_dense(context, DNMF_WHOLE, shorts, matrix))
  call ok(dnmf_matrix_set_labels(matrix, DNMF_ROWS, ["ant", "bee"]))
  call ok(dnmf_dataset_create(context, matrix, defaults, dataset))
  call ok(dnmf_settings_create(settings))
  call ok(dnmf_set(settings, "fixed_h", component))
  call ok(dnmf_attribute(dataset, settings, model))
  call ok(dnmf_bootstrap(model, dataset, defaults, loaded))
  call ok(dnmf_copy(loaded, DNMF_W_LOW, w(1:2, 1:1)))
  call expect(abs(w(2, 1) - 30) < 0.01, "an interval")
  call ok(dnmf_model_position(model, DNMF_ROWS, "bee", first))
  call ok(dnmf_predict(model, [first], [2_c_int64_t], scores(1:1)))
  call expect(first == 2 .and. abs(scores(1) - 60) < 0.01, "a prediction")
  call ok(dnmf_recommend(model, first, [3_c_int64_t], best, scores))
  call expect(all(best == [2, 1, 4, 0]), "the recommendations")
  call refused(dnmf_predict(model, [first], best, scores), "entries")

  ! Global numbers count from 1 as well.
  call ok(dnmf_settings_create(settings))
  call ok(dnmf_set(settings, "rank", 1))
  call ok(dnmf_matrix_dense(context, DNMF_WHOLE, snapshots, matrix))
  call ok(dnmf_matrix_numbered(context, matrix, DNMF_ROWS, int([3, 1, 2], c_int64_t), component))
  call ok(dnmf_dataset_create(context, component, defaults, dataset))
  call ok(dnmf_fit(dataset, settings, model))
  call ok(dnmf_copy(model, DNMF_W, w(:, 1:1)))
  call expect(abs(w(2, 1) / w(3, 1) - 4) < 0.01, "the rows in order")
  call ok(dnmf_online_create(context, int([3, 1, 2], c_int64_t), settings, online))
  call ok(dnmf_online_add(online, matrix))
  call ok(dnmf_online_add(online, matrix, h(1:1, 1:2)))
  call ok(dnmf_copy(online, DNMF_W, w(:, 1:1)))
  call ok(dnmf_online_progress(online, count, error))
  call expect(count == 4 .and. abs(w(3, 1) * h(1, 2) - 8) < 0.01, "an online fit")
  call ok(dnmf_online_resume(online, "no-such-folder", goes_on))
  call expect(.not. goes_on, "a checkpoint that is not there")
  call refused(dnmf_online_checkpoint(online, ""), "folder")
  call dnmf_destroy(online)

contains

  subroutine expect(holds, what)
    logical, intent(in) :: holds
    character(*), intent(in) :: what
    if (holds) return
    print *, "wrong: ", what
    error stop
  end subroutine

  subroutine ok(status)
    integer, intent(in) :: status
    call expect(status == DNMF_OK, dnmf_message())
  end subroutine

  subroutine refused(status, words)
    integer, intent(in) :: status
    character(*), intent(in) :: words
    call expect(status == DNMF_BAD_INPUT, words)
    call expect(index(dnmf_message(), words) > 0, dnmf_message())
  end subroutine

end program
