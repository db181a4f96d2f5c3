// MATLAB's .mat, versions 5 to 7, through matio. Version 7.3 is HDF5.
#pragma once

#include <dnmf/io/arrays/slab_file.hpp>
#include <dnmf/io/arrays/unfolded.hpp>

#ifdef DNMF_WITH_MATIO
#include <matio.h>

namespace dnmf::detail {

/// matio reports most faults only to its log, and goes on. This makes them errors.
class MatioWatch {
 public:
  explicit MatioWatch(std::string name) : name_(std::move(name)) {
    complaint().clear();
    Mat_LogInitFunc("dnmf", [](int level, auto* message) {
      if (level <= (MATIO_LOG_LEVEL_WARNING) && complaint().empty()) complaint() = message;
    });
  }
  void check(bool succeeded) const {
    if (succeeded && complaint().empty()) return;
    refuse(name_, " is cut short or damaged", complaint().empty() ? "" : ": ", complaint());
  }

 private:
  static std::string& complaint() {
    thread_local std::string first;
    return first;
  }
  std::string name_;
};

/// Memory that `owner` keeps alive.
class HeldBytes final : public Bytes {
 public:
  HeldBytes(std::string name, std::shared_ptr<void> owner, const void* data, Index size)
      : Bytes(std::move(name)), owner_(std::move(owner)), data_(data), size_(size) {}

  Index most() const override { return size_; }
  Index read_some(Index offset, void* to, Index count) override {
    count = std::clamp<Index>(size_ - offset, 0, count);
    if (count > 0) std::memcpy(to, static_cast<const char*>(data_) + offset, count);
    return count;
  }

 private:
  std::shared_ptr<void> owner_;
  const void* data_;
  Index size_;
};

inline NumberType matlab_type(matio_types type) {
  const Index bytes = Mat_SizeOf(type);
  if (type == MAT_T_DOUBLE || type == MAT_T_SINGLE) return {'f', bytes};
  const bool is_signed =
      type == MAT_T_INT8 || type == MAT_T_INT16 || type == MAT_T_INT32 || type == MAT_T_INT64;
  return {is_signed ? 'i' : 'u', std::max<Index>(bytes, 1)};
}

/// A variable that matio can only give whole. It is held during a scan, and no longer.
class WholeMatlabFile final : public MatrixFile {
 public:
  WholeMatlabFile(const MatrixInfo& info, std::function<FilePointer()> load)
      : MatrixFile(info), load_(std::move(load)) {}

  void scan_tiles(Block block, TileVisitor visit) override {
    if (!block.empty()) load_()->scan_tiles(block, visit);
  }
  void scan_entries(Block block, EntryVisitor visit) override {
    if (!block.empty()) load_()->scan_entries(block, visit);
  }

 private:
  std::function<FilePointer()> load_;
};

/// A variable or, for a path such as "Problem/A", a field of a struct. `read` is one of matio's.
inline std::shared_ptr<matvar_t> find_matlab_variable(mat_t* file, const std::string& path,
                                                      matvar_t* (*read)(mat_t*, const char*)) {
  std::size_t slash = path.find('/');
  std::shared_ptr<matvar_t> top{read(file, path.substr(0, slash).c_str()), Mat_VarFree};
  matvar_t* found = top.get();
  while (found != nullptr && slash != std::string::npos) {
    const std::size_t first = slash + 1;
    slash = path.find('/', first);
    found = Mat_VarGetStructFieldByName(found, path.substr(first, slash - first).c_str(), 0);
  }
  return {std::move(top), found};
}

inline std::vector<Index> sides_of(const matvar_t& variable) {
  return {variable.dims, variable.dims + variable.rank};
}

inline FilePointer load_matlab_variable(mat_t* file, const std::string& variable, MatrixInfo info,
                                        const ReadOptions& options) {
  const MatioWatch watch{info.name};
  const auto whole = find_matlab_variable(file, variable, Mat_VarRead);
  watch.check(whole && whole->data != nullptr && whole->rank >= 2 && whole->isComplex == 0);
  const auto array = [&](const void* data, Index size, NumberType type) {
    watch.check(data != nullptr || size == 0);
    return Array{std::make_shared<HeldBytes>(info.name, whole, data, size * type.bytes), 0, size,
                 type};
  };
  const NumberType type = matlab_type(whole->data_type);
  info.shape = {Index(whole->dims[0]), Index(whole->dims[1])};
  if (whole->class_type != MAT_C_SPARSE) {
    info.held_bytes = whole->nbytes;
    const Array values = array(whole->data, whole->nbytes / type.bytes, type);
    if (whole->rank == 2) return std::make_shared<PackedFile>(info, values);
    return open_unfolded(info, {info.name, sides_of(*whole), true, options}, values);
  }
  const auto& sparse = *static_cast<const mat_sparse_t*>(whole->data);
  const Array offsets = array(sparse.jc, sparse.njc, NumberType::of<std::uint32_t>());
  const Index entries = offsets.size > 0 ? offsets.at(offsets.size - 1) : 0;
  watch.check(entries <= std::min(sparse.nir, sparse.ndata));
  info.held_bytes = entries * (type.bytes + 4) + 4 * offsets.size;
  return std::make_shared<CompressedFile>(info, Arrays{array(sparse.data, entries, type), offsets,
                                                       array(sparse.ir, entries, offsets.type)});
}

/// Throws unless the variables of a version 5 to 7 file end where it does.
inline void check_matlab_lengths(const std::shared_ptr<Bytes>& bytes) {
  const auto order = bytes->text_at(126, 2) == "IM" ? std::endian::little : std::endian::big;
  for (Index at = 128; at + 8 <= bytes->most();) {
    const Index length = Array::checked(bytes, at, 2, {'u', 4, order}).at(1);
    at += 8 + Array::checked(bytes, at + 8, length, {'u', 1}).size;
  }
}

inline bool is_real_array(const matvar_t& variable) {
  return variable.rank >= 2 && variable.dims != nullptr && variable.isComplex == 0 &&
         variable.class_type >= MAT_C_SPARSE && variable.class_type <= MAT_C_UINT64;
}

/// Adds a variable if it is a real array or, if it is a single struct, the arrays in it.
inline void list_matrices(matvar_t* variable, const std::string& path,
                          std::vector<Variable>& found) {
  if (variable == nullptr || variable->rank < 2 || variable->dims == nullptr) return;
  const std::vector<Index> sides = sides_of(*variable);
  if (is_real_array(*variable)) found.push_back({path, sides});
  if (variable->class_type != MAT_C_STRUCT || sides != std::vector<Index>{1, 1} ||
      variable->data == nullptr) {
    return;
  }
  char* const* names = Mat_VarGetStructFieldnames(variable);
  for (unsigned n = 0; n < Mat_VarGetNumberOfFields(variable); ++n) {
    list_matrices(Mat_VarGetStructFieldByIndex(variable, n, 0), text(path, "/", names[n]), found);
  }
}

inline FilePointer open_matlab(const std::shared_ptr<Bytes>& bytes, const ReadOptions& options) {
  const std::string& path = bytes->name();
  const MatioWatch watch{path};
  const std::shared_ptr<mat_t> file{Mat_Open(path.c_str(), MAT_ACC_RDONLY), Mat_Close};
  watch.check(file != nullptr);
  check_matlab_lengths(bytes);

  std::vector<Variable> found;
  while (const std::unique_ptr<matvar_t, void (*)(matvar_t*)> each{Mat_VarReadNextInfo(file.get()),
                                                                   Mat_VarFree}) {
    if (each->name != nullptr && each->name[0] != '\0')
      list_matrices(each.get(), each->name, found);
  }
  if (found.empty()) watch.check(true);
  const std::string chosen = choose_variable(path, found, options);
  const auto head = find_matlab_variable(file.get(), chosen, Mat_VarReadInfo);
  MatioWatch{path}.check(head && is_real_array(*head));

  MatrixInfo info{.name = text(path, " (", chosen, ")"),
                  .format = "MATLAB",
                  .shape = {Index(head->dims[0]), Index(head->dims[1])},
                  .major = Axis::cols};
  if (head->rank > 2) info.shape = Unfolding{info.name, sides_of(*head), true, options}.shape;
  check_shape(info.name, info.shape);
  const bool is_dense = head->class_type != MAT_C_SPARSE;
  const bool is_plain =
      head->compression == MAT_COMPRESSION_NONE && chosen.find('/') == std::string::npos;
  if (is_dense && info.shape.size() > bytes->most() * (is_plain ? 1 : most_inflation)) {
    refuse(info.name, " is cut short, or its header is wrong: it can't hold ", info.shape);
  }
  const auto load = [=] { return load_matlab_variable(file.get(), chosen, info, options); };
  if (!is_dense || head->rank > 2 || !is_plain || info.shape.size() >= 2_GiB) {
    MatrixInfo loaded = load()->info();
    loaded.seekable = false;
    return std::make_shared<WholeMatlabFile>(loaded, load);
  }

  const bool is_real = head->class_type <= MAT_C_SINGLE;
  const NumberType type{is_real                                    ? 'f'
                        : (head->class_type - MAT_C_INT8) % 2 == 0 ? 'i'
                                                                   : 'u',
                        Index(Mat_SizeOfClass(head->class_type))};
  info.set_type(type);
  return std::make_shared<SlabFile>(info, Shape{1, 1}, [=](Block block, double* to) {
    const Index height = block.rows.size();
    std::vector<std::byte> stored(block.shape().size() * type.bytes);
    const MatioWatch reading{info.name};
    // In runs: asked for a rectangle of whole columns, matio 1.5.23 starts at the first column.
    for_each_piece(block.cols, height == info.shape.rows ? block.cols.size() : 1, [&](Range run) {
      void* place = stored.data() + (run.begin - block.cols.begin) * height * type.bytes;
      const Index first = run.begin * info.shape.rows + block.rows.begin;
      reading.check(Mat_VarReadDataLinear(file.get(), head.get(), place, int(first), 1,
                                          int(height * run.size())) == 0);
    });
    decode(type, stored.data(), block.shape().size(), to);
  });
}

}  // namespace dnmf::detail

#else

namespace dnmf::detail {

inline FilePointer open_matlab(const std::shared_ptr<Bytes>& bytes,
                               const ReadOptions& /*options*/) {
  refuse_without(bytes->name(), "matio", "libmatio-dev");
}

}  // namespace dnmf::detail

#endif
