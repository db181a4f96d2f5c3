// What the manual shows of dnmf::mpi, dnmf::io and, where the build has them, of dnmf::cuda and
// dnmf::nccl as far as they need no nvcc.
#include <dnmf/comm/mpi.hpp>
#include <dnmf/io/read.hpp>
#include <dnmf/io/write.hpp>
#ifdef DNMF_TEST_NCCL
#include <dnmf/comm/nccl.hpp>
#include <dnmf/cuda/options.hpp>
#include <dnmf/cuda/wrap.hpp>
#endif

#include "api/pin.hpp"

namespace api {

using namespace dnmf;

extern const MpiCommunicator mpi;
static_assert(Communicator<MpiCommunicator>);
DNMF_PIN(MpiCommunicator{MPI_COMM_WORLD}, MpiCommunicator);

extern const ReadOptions reading;
extern const FileInfo info;
DNMF_PIN((ReadOptions{.variable = "X",
                      .transpose = true,
                      .header = true,
                      .label_columns = 1,
                      .delimiter = ';',
                      .decimal = ',',
                      .raw_shape = Shape{},
                      .raw_type = "uint16",
                      .raw_major = Axis::cols,
                      .raw_offset = 8,
                      .memory = 1,
                      .scratch = ".",
                      .row_labels = "rows.txt",
                      .column_labels = "columns.txt",
                      .drop_rows = {"total"},
                      .drop_columns = {"length"},
                      .skip_lines = 2,
                      .triplets = true,
                      .feature_axis = 0,
                      .encoding = "UTF-16",
                      .missing = true}),
         ReadOptions);
DNMF_PIN((ReadOptions{.keep_rows = {"total"}, .keep_columns = {"length"}}), ReadOptions);
DNMF_PIN((ReadOptions{.stack = {1, 0}, .stack_by_position = true}), ReadOptions);
DNMF_PIN(file_list(in_natural_order({"a_10", "a_9"})), std::filesystem::path);
DNMF_PIN(read_info("a", {.transpose = true}), FileInfo);
DNMF_PIN(info.notes[0] + info.warnings[0] + info.row_labels(Range{})[0], std::string);
DNMF_PIN(info.shape, Shape);
DNMF_PIN(info.column_labels, LabelSource);
DNMF_PIN(read_dense<float>(mpi, "a"), DenseMatrix<float>);
DNMF_PIN((read_sparse<double, RowPartition>(mpi, "a", reading)),
         DistMatrix<SparseBlock<double>, RowPartition>);
DNMF_PIN(read_matrix<float>(mpi, "a", reading, GridPartition{}), AnyMatrix<float>);
DNMF_PIN(stream_matrix<float>(mpi, "a", reading, GridPartition{}), AnyMatrix<float>);
DNMF_PIN(write_matrix("b", read_dense<float>(mpi, "a"), info.row_labels, info.column_labels), void);

#ifdef DNMF_TEST_NCCL
static_assert(Communicator<NcclCommunicator>);
DNMF_PIN(NcclCommunicator(MPI_COMM_WORLD, {.timeout_seconds = 0.5}).uses_nccl(), bool);
DNMF_PIN((CudaOptions{.queue_size = 2, .device = 0, .tf32 = true, .bf16 = true, .threads = 1}),
         CudaOptions);
DNMF_PIN(wrap(mpi, DenseView<float, Device>{}), DistMatrix<StreamedBlock<float>, RowPartition>);
DNMF_PIN(wrap(mpi, SparseView<float, Device>{}), DistMatrix<StreamedBlock<float>, RowPartition>);
#endif

}  // namespace api
