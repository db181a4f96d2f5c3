// HDF5, AnnData, 10x, netCDF and MATLAB files, each made by its own library.
#include "hdf5_maker.hpp"

#include <matio.h>
#include <netcdf.h>

#include <numeric>

namespace {

using namespace test;
using Catch::Contains;
using dnmf::detail::lzf_filter;

Hdf5Id chunked(const Sides& chunk, H5Z_filter_t filter = H5Z_FILTER_DEFLATE) {
  Hdf5Id creation = H5Pcreate(H5P_DATASET_CREATE);
  H5Pset_chunk(creation, chunk.size(), chunk.data());
  H5Pset_shuffle(creation);
  H5Pset_filter(creation, filter, H5Z_FLAG_MANDATORY, 1, std::array{1U}.data());
  return creation;
}

/// Writes the numbers 0 to 62, 9 x 7, packed as h5py's LZF filter does it.
void put_lzf(const Path& path, H5Z_filter_t filter) {
  const auto pack = [](unsigned, std::size_t, const unsigned*, std::size_t size, std::size_t* room,
                       void** bytes) -> std::size_t {
    void* packed = H5allocate_memory(*room = 2 * size, false);
    size = lzf_compress(*bytes, size, packed, *room);
    H5free_memory(std::exchange(*bytes, packed));
    return size;
  };
  const H5Z_class2_t packer{H5Z_CLASS_T_VERS, filter, 1, 0, "lzf", nullptr, nullptr, pack};
  H5Zregister(&packer);
  Numbers counted(63);
  std::iota(counted.begin(), counted.end(), 0);
  Hdf5Maker{path}.numbers("group/counted", counted, {9, 7}, H5T_STD_I64LE, chunked({4, 3}, filter));
  H5Zunregister(filter);
}

void put_anndata(const Path& path, const Numbers& offsets = {0, 3, 5}) {
  const Hdf5Maker file{path};
  file.sparse("X", offsets, {3, 0, 2, 1, 1}, {4, 1, 3, 2, 5});
  file.set("X", "encoding-type", "csr_matrix");
  file.set("X", "shape", {2, 4});
  file.numbers("layers/counts", flat_sample(), {2, 4});
  file.numbers("raw/X", {1, 2, 3, 4}, {2, 2});
  file.strings("obs/names", {"cell 1", "célula 2"});
  file.strings("var/names", {"a", "b", "c", "d"});
  file.strings("raw/var/names", {"x", "y"});
  for (const char* frame : {"obs", "var", "raw/var"}) file.set(frame, "_index", "names");
}

/// Before version 0.7, a data frame was one dataset of records.
void put_old_anndata(const Path& path) {
  const Hdf5Maker file{path};
  file.sparse("X", {0, 1, 2, 3, 4}, {0, 1, 0, 0}, {1, 7, 3, 4}, chunked({3}));
  file.set("X", "h5sparse_format", "csc");
  file.set("X", "h5sparse_shape", {2, 4});
  file.numbers("layers/counts", flat_sample(), {2, 4});
  file.numbers("raw.X", {1, 2, 3, 4}, {2, 2});
  using Record = std::array<char, 12>;
  const Hdf5Id record = H5Tcreate(H5T_COMPOUND, sizeof(Record));
  H5Tinsert(record, "index", 0, hdf5_string_type(11));
  H5Tinsert(record, "count", 11, H5T_STD_U8LE);
  file.items("obs", record, {2}, std::vector<Record>{{"cell 1"}, {"célula 2"}}.data());
  file.items("var", record, {4}, std::vector<Record>{{"a"}, {"b"}, {"c"}, {"d"}}.data());
  file.items("raw.var", record, {2}, std::vector<Record>{{"x"}, {"y"}}.data());
}

void put_netcdf(const Path& path, int format) {
  int file = 0;
  std::array<int, 3> sides{};
  std::array<int, 3> variables{};
  const auto& [latitude, cube, rain] = variables;
  nc_create(path.c_str(), format, &file);
  nc_def_dim(file, "time", 1, sides.data());
  nc_def_dim(file, "lat", 2, &sides[1]);
  nc_def_dim(file, "lon", 2, &sides[2]);
  nc_def_var(file, "lat", NC_FLOAT, 1, &sides[1], variables.data());
  nc_def_var(file, "cube", NC_INT, 3, std::array{sides[1], sides[1], sides[2]}.data(),
             &variables[1]);
  nc_def_var(file, "rain", NC_SHORT, 3, sides.data(), &variables[2]);
  nc_put_att_double(file, rain, "_FillValue", NC_SHORT, 1, std::array{-1.0}.data());
  nc_put_att_double(file, rain, "valid_max", NC_SHORT, 1, std::array{100.0}.data());
  nc_put_att_double(file, rain, "scale_factor", NC_DOUBLE, 1, std::array{0.5}.data());
  nc_put_att_double(file, rain, "add_offset", NC_DOUBLE, 1, std::array{10.0}.data());
  nc_enddef(file);
  nc_put_var_double(file, latitude, std::array{-0.1, 45.0}.data());
  nc_put_var_double(file, rain, std::array{2.0, -1.0, 101.0, 5.0}.data());
  REQUIRE(nc_close(file) == NC_NOERR);
}

void put_matlab(const Path& path, mat_ft version, matio_compression compression) {
  std::array<std::size_t, 2> sides{2, 4};
  std::array<double, 8> dense{1, 0, 0, 7, 3, 0, 4, 0};
  std::array<mat_uint32_t, 4> rows{0, 1, 0, 0};
  std::array<mat_uint32_t, 5> offsets{0, 1, 2, 3, 4};
  std::array<double, 4> values{1, 7, 3, 4};
  mat_sparse_t sparse{4, rows.data(), 4, offsets.data(), 5, 4, values.data()};
  mat_t* file = Mat_CreateVer(path.c_str(), nullptr, version);
  for (matvar_t* variable :
       {Mat_VarCreate("sparse", MAT_C_SPARSE, MAT_T_DOUBLE, 2, sides.data(), &sparse, 0),
        Mat_VarCreate("dense", MAT_C_DOUBLE, MAT_T_DOUBLE, 2, sides.data(), dense.data(), 0)}) {
    REQUIRE(Mat_VarWrite(file, variable, compression) == 0);
    Mat_VarFree(variable);
  }
  Mat_Close(file);
}

}  // namespace

TEST_CASE("AnnData gives X, a layer or its raw matrix, each with its own labels") {
  const Folder folder;
  const Path path = folder / "a.h5ad";
  const std::string raw = GENERATE("raw/X", "raw.X");
  raw == "raw/X" ? put_anndata(path) : put_old_anndata(path);
  CHECK(rows_of(path) == sample());
  CHECK(rows_of(path, {.variable = "layers/counts"}) == sample());
  CHECK(rows_of(path, {.variable = raw}) == Rows{{1, 2}, {3, 4}});
  CHECK(labels_of(path, Axis::rows) == Labels{"cell 1", "célula 2"});
  CHECK(labels_of(path, Axis::cols) == Labels{"a", "b", "c", "d"});
  CHECK(labels_of(path, Axis::cols, {.variable = raw}) == Labels{"x", "y"});
}

TEST_CASE("AnnData within MuData keeps its categorical labels, and points to its layers") {
  const Folder folder;
  const Path path = folder / "a.h5mu";
  {
    const Hdf5Maker file{path};
    file.strings("obs/names", {"all 1", "all 2"});
    file.numbers("mod/rna/X", {1, -1, 0, 2}, {2, 2});
    file.numbers("mod/rna/layers/counts", {3, 0, 1, 5}, {2, 2});
    file.strings("mod/rna/obs/names", {"c1", "caf\xe9"});
    file.strings("mod/rna/var/names/categories", {"A", "B"});
    file.numbers("mod/rna/var/names/codes", {1, 0}, {}, H5T_STD_I8LE);
    file.strings("mod/rna/var/__categories/feature_types", {"Gene Expression", "Peaks"});
    file.numbers("mod/rna/var/feature_types", {0, 1}, {}, H5T_STD_I8LE);
    for (const char* frame : {"mod/rna/obs", "mod/rna/var"}) file.set(frame, "_index", "names");
  }
  CHECK(rows_of(path) == Rows{{1}, {0}});
  CHECK(rows_of(path, {.keep_columns = {"Peaks"}}) == Rows{{1, -1}, {0, 2}});
  CHECK(labels_of(path, Axis::rows, {.encoding = "latin1"}) == Labels{"c1", "café"});
  CHECK(labels_of(path, Axis::cols, {.variable = "mod/rna/layers/counts"}) == Labels{"B"});
  CHECK_THAT(warnings_of(path),
             Contains("negative") && Contains("`variable=mod/rna/layers/counts`"));
}

TEST_CASE("an AnnData without X gives its only layer, and never an embedding") {
  const Folder folder;
  const Path path = folder / "a.h5ad";
  for (const bool has_layer : {true, false}) {
    {
      const Hdf5Maker file{path};
      file.set("/", "encoding-type", "anndata");
      file.strings("obs/names", {"c1", "c2"});
      file.numbers("obsm/X_pca", {1, 2, 3, 4}, {2, 2});
      if (has_layer) file.numbers("layers/counts", flat_sample(), {2, 4});
    }
    CHECK(
        (has_layer ? rows_of(path) == sample() : refusal(path).find("X_pca") != std::string::npos));
  }
}

TEST_CASE("Loom has labels under its own names or under AnnData's") {
  const Folder folder;
  const auto [genes, cells] =
      GENERATE(table<std::string, std::string>({{"Gene", "CellID"}, {"var_names", "obs_names"}}));
  {
    const Hdf5Maker file{folder / "a.loom"};
    file.numbers("matrix", {1, 2}, {2, 1});
    file.strings("row_attrs/" + genes, {"A", "B"});
    file.strings("col_attrs/" + cells, {"c"});
  }
  CHECK(labels_of(folder / "a.loom", Axis::rows) == Labels{"A", "B"});
  CHECK(labels_of(folder / "a.loom", Axis::cols) == Labels{"c"});
}

TEST_CASE("AnnData whose offsets lie, or that is cut short, is refused") {
  const Folder folder;
  put_anndata(folder / "a.h5ad", GENERATE(Numbers{0, 3, -0x1p31}, Numbers{0, 9e12, 5}));
  CHECK_THAT(refusal(folder / "a.h5ad"), Contains("its offsets"));
  CHECK_THAT(refusal(cut_short(folder / "a.h5ad")), Contains("cut short"));
}

TEST_CASE("where the usual matrix can't be opened, another doesn't take its place") {
  const Folder folder;
  const Path path = folder / "a.h5ad";
  {
    const Hdf5Maker file{path};
    file.numbers("obs/table", flat_sample(), {2, 4});
  }
  H5Lcreate_soft("/gone", Hdf5Id{H5Fopen(path.c_str(), H5F_ACC_RDWR, H5P_DEFAULT)}, "X",
                 H5P_DEFAULT, H5P_DEFAULT);
  CHECK_THAT(refusal(path), Contains("(X) is damaged"));
}

TEST_CASE("a 10x file is features by barcodes") {
  const Folder folder;
  const auto [group, names] = GENERATE(table<std::string, std::string>(
      {{"matrix", "matrix/features/name"}, {"hg19", "hg19/gene_names"}}));
  {
    const Hdf5Maker file{folder / "a.h5"};
    file.sparse(group, {0, 1, 2, 3, 4}, {0, 1, 0, 0}, {1, 7, 3, 4}, chunked({2}));
    file.numbers(group + "/shape", {2, 4}, {}, H5T_STD_I32LE);
    file.strings(group + "/barcodes", {"a", "b", "c", "d"});
    file.items(names, hdf5_string_type(6), {2}, "GENE1\0GENE2");
    // CellBender puts these beside the counts.
    file.numbers("droplet_latents/gene_expression_encoding", flat_sample(), {4, 2});
    file.numbers(group + "/latent_gene_encoding", flat_sample(), {4, 2});
  }
  CHECK(rows_of(folder / "a.h5") == sample());
  CHECK(labels_of(folder / "a.h5", Axis::rows) == Labels{"GENE1", "GENE2"});
}

TEST_CASE("any block of an LZF dataset is read, and an unknown filter is named") {
  const Folder folder;
  put_lzf(folder / "a.h5", lzf_filter);
  const auto a = read(folder / "a.h5", {.streamed = true});
  dnmf::BatchSlot<double> slot;
  CHECK(rows_of(std::get<2>(a.local()).source().read({{7, 9}, {2, 5}}, slot)) ==
        Rows{{51, 52, 53}, {58, 59, 60}});
  put_lzf(folder / "b.h5", 511);
  CHECK_THAT(refusal(folder / "b.h5"), Contains("filter 511"));
}

TEST_CASE("an HDF5 dataset of any real type is read, and one that lies is refused") {
  const Folder folder;
  const Path path = folder / "a.h5";
  {
    const Hdf5Maker file{path};
    const Hdf5Id truth = H5Tenum_create(H5T_NATIVE_INT8);
    H5Tenum_insert(truth, "FALSE", "\0");
    H5Tenum_insert(truth, "TRUE", "\1");
    file.items("bool", truth, {1, 3}, "\1\0\1");
    file.numbers("big_endian", flat_sample(), {2, 4}, H5T_IEEE_F32BE);
    file.numbers("cube", flat_sample(), {2, 2, 2});
    file.numbers("vast", {}, {1'000'000, 1'000'000}, H5T_IEEE_F64LE, chunked({1000, 1000}));
  }
  CHECK(rows_of(path, {.variable = "/big_endian"}) == sample());
  CHECK(rows_of(path, {.variable = "bool"}) == Rows{{1, 0, 1}});
  CHECK_THAT(refusal(path, {.variable = "vast"}), Contains("limit is 1 GiB"));
  CHECK_THAT(refusal(path, {.variable = "cube"}), Contains("3-dimensional"));
  CHECK_THAT(refusal(path), Contains("big_endian (2 x 4), bool (1 x 3)"));
}

TEST_CASE("netCDF's fill values become NaN and its packing is undone") {
  const Folder folder;
  const Path path = folder / "a.data";
  put_netcdf(path, GENERATE(0, NC_64BIT_OFFSET, NC_64BIT_DATA, NC_NETCDF4));
  CHECK_THAT(refusal(path), Contains("cube (2 x 2 x 2), rain (1 x 2 x 2)"));
  CHECK(rows_of(path, {.variable = "rain"}) == Rows{{11, unknown}, {unknown, 12.5}});
  CHECK(labels_of(path, Axis::rows, {.variable = "rain"}) == Labels{"-0.1", "45"});
  CHECK_THAT(refusal(path, {.variable = "cube"}), Contains("3-dimensional"));
  CHECK_THAT(refusal(cut_short(path)), Contains("cut short"));
}

TEST_CASE("netCDF's bounds are not its data, and a real range is in unpacked units") {
  const Folder folder;
  const Path path = folder / "a.nc";
  const int format = GENERATE(0, NC_NETCDF4);
  int file = 0;
  std::array<int, 3> sides{};
  int time = 0;
  int edges = 0;
  int wet = 0;
  nc_create(path.c_str(), format, &file);
  for (int n = 0; n < 3; ++n) nc_def_dim(file, std::array{"time", "y", "x"}[n], 2, &sides[n]);
  nc_def_var(file, "time", NC_INT, 1, sides.data(), &time);
  nc_def_var(file, "edges", NC_INT, 2, sides.data(), &edges);
  nc_def_var(file, "wet", NC_SHORT, 3, sides.data(), &wet);
  if (format != 0)
    nc_def_var_chunking(file, wet, NC_CHUNKED, std::array<std::size_t, 3>{1, 2, 1}.data());
  nc_put_att_text(file, time, "bounds", 5, "edges");
  nc_put_att_double(file, wet, "scale_factor", NC_FLOAT, 1, std::array{0.5}.data());
  nc_put_att_double(file, wet, "add_offset", NC_FLOAT, 1, std::array{300.0}.data());
  nc_put_att_double(file, wet, "valid_range", NC_FLOAT, 2, std::array{1.0, 7.0}.data());
  nc_enddef(file);
  nc_put_var_int(file, time, std::array{1990, 1991}.data());
  nc_put_var_int(file, wet, std::array{-598, -596, -594, -592, -590, -588, -586, -584}.data());
  REQUIRE(nc_close(file) == NC_NOERR);

  CHECK_THAT(refusal(path), Contains("(wet), over time, y, x, is a 3-dimensional"));
  CHECK(rows_of(path, {.feature_axis = 0}) == Rows{{1, 5}, {2, 6}, {3, 7}, {4, unknown}});
  CHECK(labels_of(path, Axis::cols, {.feature_axis = 0}) == Labels{"1990", "1991"});
  CHECK(labels_of(path, Axis::rows, {.feature_axis = 2}) ==
        Labels{"1990 0", "1990 1", "1991 0", "1991 1"});
}

TEST_CASE("a cube unfolds alike from HDF5 and from MATLAB") {
  const Folder folder;
  const Rows expected{{1, 3, 5}, {2, 4, 6}, {7, 9, 11}, {8, 10, 12}};
  const Numbers counted{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12};
  Hdf5Maker{folder / "a.h5"}.numbers("cube", counted, {2, 3, 2});
  Hdf5Maker{folder / "b.h5"}.numbers("cube", counted, {2, 3, 2}, H5T_STD_I16BE, chunked({2, 2, 1}));
  CHECK(rows_of(folder / "a.h5", {.feature_axis = 1}) == expected);
  CHECK(rows_of(folder / "b.h5", {.feature_axis = 1}) == expected);

  std::array<std::size_t, 3> sides{2, 3, 2};
  Numbers by_columns{1, 7, 3, 9, 5, 11, 2, 8, 4, 10, 6, 12};
  const Path path = folder / "a.mat";
  mat_t* file = Mat_CreateVer(path.c_str(), nullptr, GENERATE(MAT_FT_MAT5, MAT_FT_MAT73));
  matvar_t* cube =
      Mat_VarCreate("cube", MAT_C_DOUBLE, MAT_T_DOUBLE, 3, sides.data(), by_columns.data(), 0);
  REQUIRE(Mat_VarWrite(file, cube, GENERATE(MAT_COMPRESSION_NONE, MAT_COMPRESSION_ZLIB)) == 0);
  Mat_VarFree(cube);
  Mat_Close(file);
  CHECK(rows_of(path, {.feature_axis = 1}) == expected);
}

TEST_CASE("MATLAB's dense and sparse variables are read in every version") {
  const Folder folder;
  const Path path = folder / "a.mat";
  put_matlab(path, GENERATE(MAT_FT_MAT4, MAT_FT_MAT5, MAT_FT_MAT73),
             GENERATE(MAT_COMPRESSION_NONE, MAT_COMPRESSION_ZLIB));
  CHECK(rows_of(path, {.variable = "dense"}) == sample());
  CHECK(rows_of(path, {.variable = "sparse"}) == sample());
  for (const dnmf::Block block : {dnmf::Block{{0, 2}, {1, 4}}, dnmf::Block{{1, 2}, {1, 3}}}) {
    CHECK(rows_of(path, {.variable = "dense"}, block) == part_of(sample(), block));
  }
  CHECK_THAT(refusal(path), Contains("dense (2 x 4)") && Contains("sparse (2 x 4)"));
  CHECK_THAT(refusal(cut_short(path), {.variable = "dense"}), Contains("cut short"));
}

TEST_CASE("a matrix in a MATLAB struct is found by its path") {
  const Folder folder;
  const Path path = folder / "a.mat";
  std::array<std::size_t, 2> one{1, 1};
  std::array<std::size_t, 2> sides{2, 4};
  std::array<double, 8> dense{1, 0, 0, 7, 3, 0, 4, 0};
  std::array<const char*, 1> fields{"A"};
  mat_t* file = Mat_CreateVer(path.c_str(), nullptr, GENERATE(MAT_FT_MAT5, MAT_FT_MAT73));
  matvar_t* problem = Mat_VarCreateStruct("Problem", 2, one.data(), fields.data(), 1);
  Mat_VarSetStructFieldByIndex(
      problem, 0, 0, Mat_VarCreate("A", MAT_C_DOUBLE, MAT_T_DOUBLE, 2, sides.data(), &dense, 0));
  REQUIRE(Mat_VarWrite(file, problem, GENERATE(MAT_COMPRESSION_NONE, MAT_COMPRESSION_ZLIB)) == 0);
  Mat_VarFree(problem);
  Mat_Close(file);
  CHECK(rows_of(path) == sample());
  CHECK_THAT(refusal(path, {.variable = "Problem"}), Contains("Problem/A (2 x 4)"));
}

TEST_CASE("a sparse matrix of MATLAB's version 4 may list its entries in any order") {
  const Folder folder;
  const auto by_rows = [&](double last_row) {
    return put(folder / "a.mat", bytes_of<std::int32_t>({2, 5, 3, 0, 2}) + std::string{"A\0", 2} +
                                     bytes_of<double>({1, 1, 1, last_row, 2}) +
                                     bytes_of<double>({1, 3, 4, 2, 4}) +
                                     bytes_of<double>({1, 3, 4, 7, 0}));
  };
  CHECK(rows_of(by_rows(2)) == sample());
  CHECK_THAT(refusal(by_rows(3)), Contains("entry 3 is at row 2"));
}
