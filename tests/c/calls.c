/* Calls every function of dnmf.h, well and badly. These calls are also its pins. */
#define _POSIX_C_SOURCE 200809L
#include <mpi.h>

#include <dnmf.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int failures = 0, process = 0, processes = 1;

static void expect(int holds, const char* what, int line) {
  if (holds) return;
  fprintf(stderr, "line %d: %s (last message: %s)\n", line, what, dnmf_message());
  ++failures;
}
#define EXPECT(condition) expect(condition, #condition, __LINE__)
#define OK(call) EXPECT((call) == DNMF_OK)
#define REFUSED(call, words) EXPECT((call) == DNMF_BAD_INPUT && strstr(dnmf_message(), words))

enum { rows = 6, cols = 4 };
/* Each row is a mixture of (1, 2, 0, 0) and (0, 1, 3, 1). */
static float a[rows][cols] = {{1, 2, 0, 0}, {0, 1, 3, 1}, {2, 5, 3, 1},
                              {3, 6, 0, 0}, {0, 2, 6, 2}, {1, 3, 3, 1}};

static void count_warnings(void* count, int kind, const char* text) {
  *(int*)count += kind == DNMF_WARNING && text[0] != 0;
}
static int stop_at_20(void* user, double fraction, int64_t iteration, double loss) {
  return user == NULL && fraction > 0 && loss >= 0 && iteration >= 20;
}
static int when_set(void* flag) { return *(int*)flag; }

static double number(const dnmf_model* model, const char* name) {
  double value = NAN;
  OK(dnmf_model_number(model, name, &value));
  return value;
}

static void constants_keep_their_values(void) {
  const int all[] = {DNMF_OK,         DNMF_FAILED,       DNMF_BAD_INPUT, DNMF_INTERRUPTED,
                     DNMF_FLOAT32,    DNMF_FLOAT64,      DNMF_INT32,     DNMF_INT64,
                     DNMF_ROW_MAJOR,  DNMF_COLUMN_MAJOR, DNMF_W,         DNMF_H,
                     DNMF_ROWS,       DNMF_COLUMNS,      DNMF_WHOLE,     DNMF_BY_ROWS,
                     DNMF_BY_COLUMNS, DNMF_ANSWER,       DNMF_NOTE,      DNMF_WARNING};
  const int released[] = {0,  1,  2,  3,  11, 12, 13, 14, 21, 22,
                          31, 32, 41, 42, 0,  -1, -2, 51, 52, 53};
  EXPECT(memcmp(all, released, sizeof all) == 0);
  EXPECT(strchr(dnmf_version(), '.') != NULL);
}

static void mistakes_get_a_status_and_a_message(dnmf_context* context, dnmf_settings* settings) {
  dnmf_matrix* matrix = NULL;
  dnmf_dataset* dataset = (dnmf_dataset*)a;
  dnmf_model* model = NULL;
  dnmf_context* other = NULL;
  REFUSED(dnmf_set(settings, "rnak", "2"), "rnak");
  REFUSED(dnmf_set_real(settings, "rank", 2.5), "`rank`");
  REFUSED(dnmf_set(NULL, "rank", "2"), "null");
  REFUSED(dnmf_set_matrix(settings, "mask", NULL), "null");
  REFUSED(dnmf_fit(NULL, settings, &model), "dataset");
  REFUSED(dnmf_context_create_mpi(MPI_COMM_NULL, &other), "communicator");
  REFUSED(dnmf_dataset_open(context, "no such file.npy", NULL, &dataset), "no such file.npy");
  EXPECT(dataset == NULL);
  REFUSED(dnmf_matrix_dense(context, DNMF_BY_ROWS, DNMF_ROW_MAJOR, rows, cols, DNMF_FLOAT32, a,
                            process == 0 ? cols - 1 : cols, &matrix),
          "leading dimension");
  REFUSED(dnmf_matrix_dense(context, DNMF_WHOLE, DNMF_FLOAT32, rows, cols, DNMF_FLOAT32, a, cols,
                            &matrix),
          "order");
  REFUSED(dnmf_matrix_dense(context, 5, DNMF_ROW_MAJOR, rows, cols, DNMF_FLOAT32, a, cols, &matrix),
          "sharing");
  if (processes > 1) {
    REFUSED(dnmf_matrix_dense(context, DNMF_BY_ROWS, DNMF_ROW_MAJOR, 2, 2,
                              process == 0 ? DNMF_FLOAT64 : DNMF_FLOAT32, a, 2, &matrix),
            "types of values");
  }
  REFUSED(dnmf_run(context, "factorise", NULL), "factorise");
}

/* The transpose, as columns that count from 1 and run backwards. */
static void sparse_columns_give_the_same_fit(dnmf_context* context, dnmf_settings* settings) {
  const int mine = rows / processes;
  int32_t offsets[rows + 1] = {1};
  int64_t indices[rows * cols], first = 0, count = 0;
  double values[rows * cols];
  dnmf_matrix* matrix = NULL;
  dnmf_dataset* dataset = NULL;
  dnmf_model* model = NULL;
  for (int line = 0, stored = 0; line < mine; offsets[++line] = stored + 1) {
    for (int j = cols - 1; j >= 0; --j) {
      indices[stored] = j + 1;
      values[stored] = a[process * mine + line][j];
      stored += values[stored] != 0;
    }
  }
  OK(dnmf_matrix_sparse(context, DNMF_BY_COLUMNS, DNMF_COLUMN_MAJOR, cols, mine, DNMF_INT32,
                        offsets, DNMF_INT64, indices, DNMF_FLOAT64, values, 1, &matrix));
  OK(dnmf_dataset_create(context, matrix, NULL, &dataset));
  OK(dnmf_fit(dataset, settings, &model));
  EXPECT(number(model, "relative_error") < 1e-3);
  OK(dnmf_model_part(model, DNMF_H, &first, &count));
  EXPECT(first == process * mine && count == mine);
  dnmf_model_destroy(model);
  dnmf_dataset_destroy(dataset);
  dnmf_matrix_destroy(matrix);
}

static void a_model_is_saved_loaded_and_applied(dnmf_context* context, dnmf_dataset* dataset,
                                                dnmf_settings* settings, const char* folder) {
  dnmf_model *model = NULL, *loaded = NULL, *again = NULL;
  int64_t m = 0, n = 0, k = 0;
  double h[cols][3] = {{0}}, same[2][cols] = {{0}};
  const char* text = "";
  OK(dnmf_fit(dataset, settings, &model));
  OK(dnmf_model_label(model, DNMF_COLUMNS, 2, &text));
  EXPECT(strcmp(text, "three") == 0);
  OK(dnmf_model_record(model, &text));
  EXPECT(strstr(text, "\"format_version\"") != NULL);
  OK(dnmf_model_save(model, folder, NULL));
  OK(dnmf_model_load(context, folder, &loaded));
  OK(dnmf_model_shape(loaded, &m, &n, &k));
  EXPECT(m == rows && n == cols && k == 2);
  OK(dnmf_model_copy(model, DNMF_H, DNMF_COLUMN_MAJOR, 2, cols, DNMF_FLOAT64, h, 3));
  OK(dnmf_model_copy(loaded, DNMF_H, DNMF_ROW_MAJOR, 2, cols, DNMF_FLOAT64, same, cols));
  EXPECT(h[1][0] > 0 && h[1][0] == same[0][1] && h[1][2] == 0);
  REFUSED(dnmf_model_copy(model, DNMF_H, DNMF_ROW_MAJOR, 2, cols - process - 1, DNMF_FLOAT64, same,
                          cols),
          "is 2 x 4");
  REFUSED(dnmf_model_number(model, "beauty", NULL), "beauty");
  OK(dnmf_transform(loaded, dataset, NULL, &again));
  EXPECT(number(again, "relative_error") < 1e-3);
  dnmf_model_destroy(again);
  OK(dnmf_consensus(dataset, settings, &again));
  EXPECT(number(again, "rank") == 2);
  dnmf_model_destroy(again);
  REFUSED(dnmf_select(dataset, settings, &again), "`rank`");
  dnmf_model_destroy(loaded);
  dnmf_model_destroy(model);
}

static void a_model_is_assessed_and_predicts(dnmf_context* context, dnmf_dataset* dataset) {
  const float known[2][cols] = {{1, 2, 0, 0}, {0, 1, 3, 1}};
  int64_t row = 2, column = -1, first = 0, count = 0, best[cols] = {0};
  double value = 0, scores[cols] = {0}, part[rows][3] = {{0}};
  dnmf_settings* settings = NULL;
  dnmf_matrix* catalogue = NULL;
  dnmf_model *model = NULL, *with_intervals = NULL;
  OK(dnmf_settings_create(&settings));
  OK(dnmf_matrix_dense(context, DNMF_WHOLE, DNMF_ROW_MAJOR, 2, cols, DNMF_FLOAT32, known, cols,
                       &catalogue));
  OK(dnmf_set_matrix(settings, "fixed_h", catalogue));
  OK(dnmf_set_integer(settings, "errors", 1));
  OK(dnmf_attribute(dataset, settings, &model));
  OK(dnmf_model_part(model, DNMF_ROW_ERRORS, &first, &count));
  OK(dnmf_model_copy(model, DNMF_ROW_ERRORS, DNMF_ROW_MAJOR, count, 3, DNMF_FLOAT64, part, 3));
  EXPECT(part[0][0] < 1e-6 && part[0][1] > 0.999);
  REFUSED(dnmf_model_part(model, DNMF_W_HIGH, &first, &count), "bootstrap");
  OK(dnmf_bootstrap(model, dataset, NULL, &with_intervals));
  OK(dnmf_model_copy(with_intervals, DNMF_W_HIGH, DNMF_ROW_MAJOR, count, 2, DNMF_FLOAT64, part, 3));
  EXPECT(fabs(part[0][0] - a[first][0]) < 1e-3);

  OK(dnmf_model_position(model, DNMF_COLUMNS, "three", &column));
  OK(dnmf_predict(model, 1, &row, &column, &value));
  EXPECT(column == 2 && fabs(value - 3) < 1e-5);
  OK(dnmf_recommend(model, row, 1, &column, cols, best, scores));
  EXPECT(best[0] == 1 && fabs(scores[0] - 5) < 1e-5 && best[1] == 0 && best[3] == -1);
  REFUSED(dnmf_predict(model, 1, NULL, &column, &value), "null");
  dnmf_model_destroy(with_intervals);
  dnmf_model_destroy(model);
  dnmf_matrix_destroy(catalogue);
  dnmf_settings_destroy(settings);
}

static void narrow_integers_are_fitted(dnmf_context* context, dnmf_settings* settings) {
  const uint8_t bytes[3][2] = {{200, 0}, {0, 250}, {200, 250}};
  const int64_t last_row = 2, last_column = 1;
  double value = 0;
  dnmf_matrix* matrix = NULL;
  dnmf_dataset* dataset = NULL;
  dnmf_model* model = NULL;
  OK(dnmf_matrix_dense(context, DNMF_WHOLE, DNMF_ROW_MAJOR, 3, 2, DNMF_UINT8, bytes, 2, &matrix));
  OK(dnmf_dataset_create(context, matrix, NULL, &dataset));
  OK(dnmf_fit(dataset, settings, &model));
  OK(dnmf_predict(model, 1, &last_row, &last_column, &value));
  EXPECT(fabs(value - 250) < 0.5);
  dnmf_model_destroy(model);
  dnmf_dataset_destroy(dataset);
  dnmf_matrix_destroy(matrix);
}

static void a_session_follows_the_matrix(dnmf_dataset* dataset, dnmf_settings* settings) {
  dnmf_session* session = NULL;
  dnmf_model* model = NULL;
  float w[rows][2], h[2][cols];
  int64_t iteration = 0, first = 0, count = 0;
  int goes_on = 0;
  OK(dnmf_session_create(dataset, settings, &session));
  OK(dnmf_session_step(session, 2, &goes_on));
  OK(dnmf_session_progress(session, &iteration, NULL));
  EXPECT(goes_on && iteration == 2);
  for (int i = 0; i < rows; ++i) a[i][3] *= 5;
  OK(dnmf_session_refit(session));
  OK(dnmf_session_solve(session));
  OK(dnmf_session_part(session, DNMF_W, &first, &count));
  OK(dnmf_session_copy(session, DNMF_W, DNMF_ROW_MAJOR, count, 2, DNMF_FLOAT32, w, 2));
  OK(dnmf_session_copy(session, DNMF_H, DNMF_ROW_MAJOR, 2, cols, DNMF_FLOAT32, h, cols));
  EXPECT(fabs(w[1][0] * h[0][3] + w[1][1] * h[1][3] - a[first + 1][3]) < 0.05);
  OK(dnmf_session_model(session, &model));
  EXPECT(number(model, "relative_error") < 1e-2);
  OK(dnmf_dataset_forget_entries(dataset));
  dnmf_model_destroy(model);
  dnmf_session_destroy(session);
}

static void hooks_are_heard(dnmf_matrix* matrix, dnmf_settings* settings) {
  dnmf_context* alone = NULL;
  dnmf_dataset* dataset = NULL;
  dnmf_model* model = NULL;
  int warnings = 0, interrupts = 0;
  OK(dnmf_context_create(&alone));
  OK(dnmf_context_on_message(alone, count_warnings, &warnings));
  OK(dnmf_context_on_progress(alone, stop_at_20, NULL));
  OK(dnmf_context_on_interrupt(alone, when_set, &interrupts));
  OK(dnmf_dataset_create(alone, matrix, NULL, &dataset));
  dnmf_context_destroy(alone);
  OK(dnmf_set(settings, "rank", "5"));
  OK(dnmf_set(settings, "solver", "mu"));
  OK(dnmf_set_real(settings, "tolerance", 0));
  OK(dnmf_fit(dataset, settings, &model));
  EXPECT(warnings == 1 && number(model, "iterations") == 20);
  dnmf_model_destroy(model);
  interrupts = 1;
  EXPECT(dnmf_fit(dataset, settings, &model) == DNMF_INTERRUPTED && model == NULL);
  dnmf_dataset_destroy(dataset);
}

/* Each process has every so many rows, so they need their global numbers. */
static void a_simulation_learns_and_restarts(const dnmf_context* context,
                                             const dnmf_settings* settings, const char* folder) {
  float mine[rows][cols], w[rows][2], h[2][cols];
  int64_t ids[rows], count = 0, lines = 0;
  int found = 0;
  double error = 1;
  dnmf_matrix *own = NULL, *numbered = NULL;
  dnmf_dataset* dataset = NULL;
  dnmf_session* session = NULL;
  dnmf_online *online = NULL, *resumed = NULL;
  for (int i = process; i < rows; i += processes)
    memcpy(mine[count], a[ids[count] = i], sizeof a[i]), ++count;
  OK(dnmf_matrix_dense(context, DNMF_WHOLE, DNMF_ROW_MAJOR, count, cols, DNMF_FLOAT32, mine, cols,
                       &own));

  OK(dnmf_matrix_numbered(context, own, DNMF_ROWS, count, ids, &numbered));
  OK(dnmf_dataset_create(context, numbered, NULL, &dataset));
  OK(dnmf_session_create(dataset, settings, &session));
  OK(dnmf_session_solve(session));
  OK(dnmf_session_checkpoint(session, folder));
  OK(dnmf_session_copy(session, DNMF_W, DNMF_ROW_MAJOR, count, 2, DNMF_FLOAT32, w, 2));
  OK(dnmf_session_copy(session, DNMF_H, DNMF_ROW_MAJOR, 2, cols, DNMF_FLOAT32, h, cols));
  for (int i = 0; i < count; ++i)
    EXPECT(fabs(w[i][0] * h[0][1] + w[i][1] * h[1][1] - mine[i][1]) < 0.05);

  OK(dnmf_online_create(context, count, ids, settings, &online));
  OK(dnmf_online_add(online, own, DNMF_ROW_MAJOR, 2, cols, DNMF_FLOAT32, h, cols));
  OK(dnmf_online_checkpoint(online, folder));
  OK(dnmf_online_create(context, count, ids, settings, &resumed));
  OK(dnmf_online_resume(resumed, folder, &found));
  OK(dnmf_online_add(resumed, own, 0, 0, 0, 0, NULL, 0));
  OK(dnmf_online_progress(resumed, &lines, &error));
  EXPECT(found && lines == 8 && error < 0.01);
  OK(dnmf_online_copy(resumed, DNMF_W, DNMF_ROW_MAJOR, count, 2, DNMF_FLOAT32, w, 2));
  for (int i = 0; i < count; ++i)
    EXPECT(fabs(w[i][0] * h[0][1] + w[i][1] * h[1][1] - mine[i][1]) < 0.05);
  REFUSED(dnmf_online_copy(resumed, DNMF_H, DNMF_ROW_MAJOR, 2, cols, DNMF_FLOAT32, h, cols),
          "other factor");

  dnmf_online_destroy(online);
  dnmf_online_destroy(resumed);
  dnmf_session_destroy(session);
  dnmf_dataset_destroy(dataset);
  dnmf_matrix_destroy(numbered);
  dnmf_matrix_destroy(own);
}

int main(int count, char** words) {
  const char* const labels[] = {"one", "two", "three", "four"};
  char folder[] = "c-model-XXXXXX", removal[64];
  dnmf_context* context = NULL;
  dnmf_settings* settings = NULL;
  dnmf_matrix* matrix = NULL;
  dnmf_dataset* dataset = NULL;
  int granted = 0;
  REFUSED(dnmf_context_create_mpi(MPI_COMM_WORLD, &context), "MPI");
  MPI_Init_thread(&count, &words, MPI_THREAD_FUNNELED, &granted);
  MPI_Comm_rank(MPI_COMM_WORLD, &process);
  MPI_Comm_size(MPI_COMM_WORLD, &processes);
  if (process == 0) EXPECT(mkdtemp(folder) != NULL);
  MPI_Bcast(folder, sizeof folder, MPI_CHAR, 0, MPI_COMM_WORLD);

  OK(dnmf_context_create_fortran(MPI_Comm_c2f(MPI_COMM_WORLD), &context));
  OK(dnmf_settings_create(&settings));
  OK(dnmf_set_integer(settings, "rank", 2));
  OK(dnmf_matrix_dense(context, DNMF_WHOLE, DNMF_ROW_MAJOR, rows, cols, DNMF_FLOAT32, a, cols,
                       &matrix));
  REFUSED(dnmf_matrix_set_labels(matrix, DNMF_ROWS, cols, labels), "labels");
  OK(dnmf_matrix_set_labels(matrix, DNMF_COLUMNS, cols, labels));
  OK(dnmf_dataset_create(context, matrix, NULL, &dataset));

  constants_keep_their_values();
  mistakes_get_a_status_and_a_message(context, settings);
  sparse_columns_give_the_same_fit(context, settings);
  a_model_is_saved_loaded_and_applied(context, dataset, settings, folder);
  a_model_is_assessed_and_predicts(context, dataset);
  narrow_integers_are_fitted(context, settings);
  a_simulation_learns_and_restarts(context, settings, folder);
  a_session_follows_the_matrix(dataset, settings);
  hooks_are_heard(matrix, settings);

  snprintf(removal, sizeof removal, "rm -r %s", folder);
  MPI_Barrier(MPI_COMM_WORLD);
  if (process == 0) EXPECT(system(removal) == 0);
  MPI_Finalize();
  /* Handles may outlive MPI. */
  dnmf_dataset_destroy(dataset);
  dnmf_matrix_destroy(matrix);
  dnmf_settings_destroy(settings);
  dnmf_context_destroy(context);
  return failures == 0 ? 0 : 1;
}
