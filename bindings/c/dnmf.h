/** @file
 * The C interface of dnmf: distributed non-negative matrix factorisation, A = W H.
 *
 * A function that can fail returns DNMF_OK or the kind of failure, and dnmf_message() then says
 * what went wrong. A function that makes a handle leaves it null if it fails. Handles may be
 * destroyed in any order, and destroying a null one does nothing. Null settings are the defaults.
 *
 * "Collective" means that every process of the context calls the function, and that all of them get
 * the same status. Include <mpi.h> before this header to get dnmf_context_create_mpi.
 */
#ifndef DNMF_H_INCLUDED
#define DNMF_H_INCLUDED

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/** What a function returns. The first three are the command's exit statuses too. */
enum {
  DNMF_OK = 0,
  DNMF_FAILED = 1,     /**< the run broke: memory, a disk, a device, the network */
  DNMF_BAD_INPUT = 2,  /**< a matrix, a file, a setting or an argument can't be used */
  DNMF_INTERRUPTED = 3 /**< the hook of dnmf_context_on_interrupt asked for that */
};

/** The types of arrays. */
enum { DNMF_FLOAT32 = 11, DNMF_FLOAT64 = 12, DNMF_INT32 = 13, DNMF_INT64 = 14 };

/** The values of a matrix may also be these, which are used as they are. */
enum { DNMF_UINT8 = 15, DNMF_INT8 = 16, DNMF_UINT16 = 17, DNMF_INT16 = 18 };

/** Which lines are stored together. For a sparse matrix, these are CSR and CSC. */
enum { DNMF_ROW_MAJOR = 21, DNMF_COLUMN_MAJOR = 22 };

/** The two factors. W goes with the rows of A, and H with its columns. */
enum { DNMF_W = 31, DNMF_H = 32 };

/** What dnmf_model_part and dnmf_model_copy take beside the factors. The ends of a bootstrap's
 * intervals are shaped like their factor. The errors that the setting "errors" asks for have a row
 * for each row or column of A, with its relative error, cosine and loss. */
enum {
  DNMF_W_LOW = 33,
  DNMF_W_HIGH = 34,
  DNMF_H_LOW = 35,
  DNMF_H_HIGH = 36,
  DNMF_ROW_ERRORS = 37,
  DNMF_COLUMN_ERRORS = 38
};

/** The two axes of a matrix. */
enum { DNMF_ROWS = 41, DNMF_COLUMNS = 42 };

/** How the processes share a matrix. Blocks are in the order of ranks, and may differ in size. A
 * positive number r stands for a grid of r rows of processes, which are numbered row by row. */
enum {
  DNMF_WHOLE = 0,      /**< every process has all of it */
  DNMF_BY_ROWS = -1,   /**< each has some whole rows */
  DNMF_BY_COLUMNS = -2 /**< each has some whole columns */
};

/** The kinds of lines that a message hook gets. */
enum { DNMF_ANSWER = 51, DNMF_NOTE = 52, DNMF_WARNING = 53 };

/* NOLINTBEGIN(modernize-use-using) */
typedef struct dnmf_context dnmf_context;   /**< the processes of a job, and its hooks */
typedef struct dnmf_settings dnmf_settings; /**< options, by their names in the manual */
typedef struct dnmf_matrix dnmf_matrix;     /**< a view of the caller's arrays */
typedef struct dnmf_dataset dnmf_dataset;   /**< a matrix that is read and checked once */
typedef struct dnmf_model dnmf_model;       /**< factors, labels, settings and the run's record */
typedef struct dnmf_session dnmf_session;   /**< a fit that the caller steps */
typedef struct dnmf_online dnmf_online;     /**< a fit of pieces as they arrive */

/** Gets each line on the first process. Without this hook, nothing is printed. */
typedef void (*dnmf_message_hook)(void* user, int kind, const char* text);
/** Called every few iterations. The loss is NaN where there is none. A result other than 0, from
 * any process, stops the run in good order, and the model is then the fit as it stands. */
typedef int (*dnmf_progress_hook)(void* user, double fraction, int64_t iteration, double loss);
/** Asked up to fifty times a second. A result other than 0, from any process, abandons the call. */
typedef int (*dnmf_interrupt_hook)(void* user);
/* NOLINTEND(modernize-use-using) */

/** Such as "1.1.0". */
const char* dnmf_version(void);
/** Why this thread's last failed call failed. It lasts until the next one fails. */
const char* dnmf_message(void);

/** This process alone. It needs no running MPI. */
int dnmf_context_create(dnmf_context** context);
/** Collective. The processes of a communicator, which is duplicated, by its Fortran handle. */
int dnmf_context_create_fortran(int communicator, dnmf_context** context);
#ifdef MPI_VERSION
/** Collective. The processes of a communicator, which is duplicated. */
static inline int dnmf_context_create_mpi(MPI_Comm communicator, dnmf_context** context) {
  int started = 0, ended = 0;
  MPI_Initialized(&started);
  MPI_Finalized(&ended);
  return dnmf_context_create_fortran(started && !ended ? MPI_Comm_c2f(communicator) : 0, context);
}
#endif
/** Hooks are called on the calling thread, for the handles that are made from the context later. A
 * null hook is none. */
int dnmf_context_on_message(dnmf_context* context, dnmf_message_hook hook, void* user);
int dnmf_context_on_progress(dnmf_context* context, dnmf_progress_hook hook, void* user);
int dnmf_context_on_interrupt(dnmf_context* context, dnmf_interrupt_hook hook, void* user);
void dnmf_context_destroy(dnmf_context* context);

int dnmf_settings_create(dnmf_settings** settings);
/** Sets any option from text, such as "rank" to "8". A null or empty text restores the default. */
int dnmf_set(dnmf_settings* settings, const char* name, const char* text);
/** Sets a number, a size in bytes, or a flag to 0 or 1. */
int dnmf_set_integer(dnmf_settings* settings, const char* name, int64_t value);
int dnmf_set_real(dnmf_settings* settings, const char* name, double value);
/** Sets an option that is a matrix, such as "start_h" or "mask". */
int dnmf_set_matrix(dnmf_settings* settings, const char* name, const dnmf_matrix* matrix);
void dnmf_settings_destroy(dnmf_settings* settings);

/** Collective. This process's block of a dense matrix, whose lines are `leading` entries apart. The
 * values are not copied or written to, and must outlive every dataset and session made from it. */
int dnmf_matrix_dense(const dnmf_context* context, int sharing, int order, int64_t rows,
                      int64_t cols, int type, const void* values, int64_t leading,
                      dnmf_matrix** matrix);
/** Collective. The same for a sparse block, whose indices count from its own corner. They and the
 * offsets count from `base`, which is 0 or 1. A line's indices may be in any order, and repeated
 * entries are added up. The manual says when that costs a copy. */
int dnmf_matrix_sparse(const dnmf_context* context, int sharing, int order, int64_t rows,
                       int64_t cols, int offset_type, const void* offsets, int index_type,
                       const void* indices, int type, const void* values, int base,
                       dnmf_matrix** matrix);
/** Collective. A matrix of which each process has any rows, or any columns. `own` is this process's
 * block, made with DNMF_WHOLE, and `ids` are the global numbers of its lines, from 0. The entries
 * are copied into that order by each fit, refit or online step, so the arrays must outlive the
 * matrix. A session gives back the process's own lines of the factor. */
int dnmf_matrix_numbered(const dnmf_context* context, const dnmf_matrix* own, int axis,
                         int64_t count, const int64_t* ids, dnmf_matrix** matrix);
/** Copies the labels of all the rows, or all the columns, of the whole matrix. */
int dnmf_matrix_set_labels(dnmf_matrix* matrix, int axis, int64_t count, const char* const* labels);
void dnmf_matrix_destroy(dnmf_matrix* matrix);

/** Collective. A file in any format that the command reads. */
int dnmf_dataset_open(const dnmf_context* context, const char* path, const dnmf_settings* settings,
                      dnmf_dataset** dataset);
/** Collective. Unless it is set, the precision is that of the matrix. */
int dnmf_dataset_create(const dnmf_context* context, const dnmf_matrix* matrix,
                        const dnmf_settings* settings, dnmf_dataset** dataset);
/** Must be called on every process before a fit, once the matrix's values have changed. */
int dnmf_dataset_forget_entries(dnmf_dataset* dataset);
void dnmf_dataset_destroy(dnmf_dataset* dataset);

/** Collective. Factorises at the setting "rank". */
int dnmf_fit(const dnmf_dataset* dataset, const dnmf_settings* settings, dnmf_model** model);
/** Collective. Finds the rank among the setting "ranks". The model's rank is 0 if there is none. */
int dnmf_select(const dnmf_dataset* dataset, const dnmf_settings* settings, dnmf_model** model);
/** Collective. The medians of several runs at the setting "rank". */
int dnmf_consensus(const dnmf_dataset* dataset, const dnmf_settings* settings, dnmf_model** model);
/** Collective. Which few components of the catalogue "fixed_w" or "fixed_h" each sample has. */
int dnmf_attribute(const dnmf_dataset* dataset, const dnmf_settings* settings, dnmf_model** model);
/** Collective. The model with 95% intervals, from the dataset that it was fitted to. */
int dnmf_bootstrap(const dnmf_model* model, const dnmf_dataset* dataset,
                   const dnmf_settings* settings, dnmf_model** result);
/** Collective. Finds W for new rows, or H for new columns, with the other factor held fixed. */
int dnmf_transform(const dnmf_model* model, const dnmf_dataset* dataset,
                   const dnmf_settings* settings, dnmf_model** result);
/** Collective. Does any verb of the command, with its flags as settings. */
int dnmf_run(const dnmf_context* context, const char* verb, const dnmf_settings* settings);

/** Collective. Opens a folder of results. */
int dnmf_model_load(const dnmf_context* context, const char* folder, dnmf_model** model);
/** Collective. It takes the settings of the output, such as "format" and "report". */
int dnmf_model_save(const dnmf_model* model, const char* folder, const dnmf_settings* settings);
/** The rows of W, the columns of H and the rank. Any of the pointers may be null. */
int dnmf_model_shape(const dnmf_model* model, int64_t* rows, int64_t* cols, int64_t* rank);
/** Collective. Which rows of W, or columns of H, this process has. `first` counts from 0. */
int dnmf_model_part(const dnmf_model* model, int factor, int64_t* first, int64_t* count);
/** Collective. Copies that part to an array of count x rank for W, or rank x count for H. */
int dnmf_model_copy(const dnmf_model* model, int factor, int order, int64_t rows, int64_t cols,
                    int type, void* values, int64_t leading);
/** A number of run.json, such as "loss", "relative_error", "iterations" or "converged". */
int dnmf_model_number(const dnmf_model* model, const char* name, double* value);
/** The text of run.json. It lasts until the next call that gives a text of this model. */
int dnmf_model_record(dnmf_model* model, const char** text);
/** The label of a row or a column, from 0, which is empty if there is none. It lasts as long. */
int dnmf_model_label(dnmf_model* model, int axis, int64_t position, const char** text);
/** The position of a label, from 0, or else -1. It goes through all the labels. */
int dnmf_model_position(const dnmf_model* model, int axis, const char* label, int64_t* position);
/** Collective. W H at `count` pairs of positions, which are the same on every process. A position
 * of -1 stands for a line that the model lacks, and the mean of its factor is used. */
int dnmf_predict(const dnmf_model* model, int64_t count, const int64_t* rows,
                 const int64_t* columns, double* values);
/** Collective. The `count` columns with the largest estimates in a row, best first, without the
 * `excluded` ones. If there are fewer, the other columns are -1 and their scores 0. */
int dnmf_recommend(const dnmf_model* model, int64_t row, int64_t excluded_count,
                   const int64_t* excluded, int64_t count, int64_t* columns, double* scores);
void dnmf_model_destroy(dnmf_model* model);

/** Collective, as are the functions below. It takes the settings of a fit. */
int dnmf_session_create(const dnmf_dataset* dataset, const dnmf_settings* settings,
                        dnmf_session** session);
/** Does at most so many more iterations. `goes_on`, if not null, gets 0 once none are left. */
int dnmf_session_step(dnmf_session* session, int64_t iterations, int* goes_on);
/** Does all the iterations that are left. */
int dnmf_session_solve(dnmf_session* session);
/** Begins again from the present factors, after the matrix's values have changed in place. */
int dnmf_session_refit(dnmf_session* session);
/** Writes a checkpoint now. A session goes on from it with the settings "output" and "resume". */
int dnmf_session_checkpoint(const dnmf_session* session, const char* folder);
/** The iterations since the start or the last refit, and the latest loss or NaN. */
int dnmf_session_progress(const dnmf_session* session, int64_t* iteration, double* loss);
/** As dnmf_model_part. */
int dnmf_session_part(const dnmf_session* session, int factor, int64_t* first, int64_t* count);
/** As dnmf_model_copy, but the type must be that of the setting "precision". */
int dnmf_session_copy(const dnmf_session* session, int factor, int order, int64_t rows,
                      int64_t cols, int type, void* values, int64_t leading);
/** A copy of the fit as it stands. */
int dnmf_session_model(const dnmf_session* session, dnmf_model** model);
void dnmf_session_destroy(dnmf_session* session);

/** Collective, as are the functions below. A fit of new columns, of which this process has `size`
 * rows. `ids` are the global numbers of those, from 0; if it is null on every process, they are in
 * the order of the processes. With the setting "new" as "rows", `size` is the length of a row. */
int dnmf_online_create(const dnmf_context* context, int64_t size, const int64_t* ids,
                       const dnmf_settings* settings, dnmf_online** online);
/** Learns from this process's part of a piece, made with DNMF_WHOLE. Unless `values` is null, it
 * gets the coefficients: rank x count for new columns, or count x rank for new rows. */
int dnmf_online_add(dnmf_online* online, const dnmf_matrix* piece, int order, int64_t rows,
                    int64_t cols, int type, void* values, int64_t leading);
/** Copies the modes: this process's rows of DNMF_W, or all of DNMF_H for new rows. */
int dnmf_online_copy(const dnmf_online* online, int factor, int order, int64_t rows, int64_t cols,
                     int type, void* values, int64_t leading);
/** The lines so far, and the relative error of the latest piece. Either pointer may be null. */
int dnmf_online_progress(const dnmf_online* online, int64_t* lines, double* relative_error);
/** Writes all that is needed to go on, on any number of processes. */
int dnmf_online_checkpoint(const dnmf_online* online, const char* folder);
/** Goes on from a folder's checkpoint. `found`, if not null, gets 0 if there is none. */
int dnmf_online_resume(dnmf_online* online, const char* folder, int* found);
void dnmf_online_destroy(dnmf_online* online);

#ifdef __cplusplus
}
#endif

#endif
