// The netCDF library's files, variables and attributes.
#pragma once

#include <dnmf/io/hdf5/node.hpp>
#include <dnmf/io/variables.hpp>

#ifdef DNMF_WITH_NETCDF
#include <netcdf.h>
#include <netcdf_mem.h>
#include <sys/file.h>
#include <sys/mman.h>

namespace dnmf::detail {

/// While one lives, this thread alone calls netCDF, which is not safe for several.
#ifdef DNMF_WITH_HDF5
using NetcdfTurn = Hdf5Turn;
#else
struct NetcdfTurn {
  std::scoped_lock<std::recursive_mutex> lock{container_mutex()};
};
#endif

/// An open file. Groups and variables share it. The caller holds a NetcdfTurn.
class NetcdfHandle {
 public:
  NetcdfHandle(const std::filesystem::path& path, bool is_hdf5)
      : name_(path), open_(path, [this] { close(); }) {
    const auto place = canonical(path);  // which is never taken for a URL
    int id = -1;
    int status = nc_open(place.c_str(), NC_NOWRITE, &id);
    if (is_hdf5 && status == NC_NOERR) release_lock();
    // netCDF can't be told to pass over another program's lock, but it reads a mapping of the file.
    if (is_hdf5 && status == NC_EHDFERR && map(place)) {
      status = nc_open_mem(place.c_str(), NC_NOWRITE, mapped_bytes_, mapping_.get(), &id);
    }
    check(status);
    id_ = id;
  }

  /// Gives back the pages of a mapped file that have been read.
  void evict() const {
    if (mapping_) ::madvise(mapping_.get(), mapped_bytes_, MADV_DONTNEED);
  }
  /// Throws if the file has changed. Its number may by then be that of another.
  void check_unchanged() const { open_.check(); }
  int id() const { return id_; }
  const std::string& name() const { return name_; }
  void check(int status) const {
    if (status != NC_NOERR) refuse(name_, " is cut short or damaged: ", nc_strerror(status));
  }

 private:
  /// netCDF locks the file that it has just opened. A program that wrote it anew would then empty
  /// it, and fail.
  static void release_lock() {
#ifdef DNMF_WITH_HDF5
    std::vector<hid_t> files(std::max<Index>(H5Fget_obj_count(H5F_OBJ_ALL, H5F_OBJ_FILE), 1), -1);
    H5Fget_obj_ids(H5F_OBJ_ALL, H5F_OBJ_FILE, files.size(), files.data());
    const hid_t newest = std::ranges::max(files);
    void* descriptor = nullptr;
    if (H5Pget_driver(Hdf5Id{H5Fget_access_plist(newest)}) == H5FD_SEC2 &&
        H5Fget_vfd_handle(newest, H5P_DEFAULT, &descriptor) >= 0) {
      ::flock(*static_cast<int*>(descriptor), LOCK_UN);
    }
#endif
  }

  bool map(const std::filesystem::path& path) {
    const File file = File::open(path);
    const auto bytes = mapped_bytes_ = static_cast<std::size_t>(file.size());
    void* const start = ::mmap(nullptr, bytes, PROT_READ, MAP_SHARED, file.descriptor(), 0);
    if (start == MAP_FAILED) return false;
    mapping_ = {start, [bytes](void* mapped) { ::munmap(mapped, bytes); }};
    return true;
  }

  void close() const {
    const NetcdfTurn turn;
    if (id_ >= 0) nc_close(id_);
  }

  std::string name_;
  int id_ = -1;
  std::size_t mapped_bytes_ = 0;
  std::shared_ptr<void> mapping_;
  OpenContainer open_;
};

using NetcdfName = std::array<char, NC_MAX_NAME + 1>;

struct NetcdfVariable {
  struct Dimension {
    int id = 0;
    std::string name;
    std::size_t size = 0;
  };

  NetcdfVariable(std::shared_ptr<NetcdfHandle> in, int group_id, int variable_id,
                 const std::string& prefix)
      : file(std::move(in)), group(group_id), id(variable_id) {
    NetcdfName letters{};
    int count = 0;
    file->check(nc_inq_var(group, id, letters.data(), &type, &count, nullptr, nullptr));
    name = prefix + letters.data();
    file->check(nc_inq_type(group, type, nullptr, &type_bytes));
    std::vector<int> ids(count + 1);
    file->check(nc_inq_vardimid(group, id, ids.data()));
    for (int n = 0; n < count; ++n) {
      std::size_t size = 0;
      file->check(nc_inq_dim(group, ids[n], letters.data(), &size));
      dimensions.push_back({ids[n], letters.data(), size});
    }
  }

  bool holds_numbers() const { return type <= NC_UINT64 && type != NC_CHAR; }
  double bytes() const {
    auto product = static_cast<double>(type_bytes);
    for (const Dimension& dimension : dimensions) product *= static_cast<double>(dimension.size);
    return product;
  }
  /// Which dimensions are the rows and the columns. Beyond two, those of length 1 don't count.
  std::vector<int> axes() const {
    std::vector<int> kept;
    for (int n = 0; n < std::ssize(dimensions); ++n) {
      if (dimensions.size() <= 2 || dimensions[n].size != 1) kept.push_back(n);
    }
    return kept;
  }
  std::vector<Index> sides() const {
    std::vector<Index> all;
    all.reserve(dimensions.size());
    for (const Dimension& dimension : dimensions) all.push_back(Index(dimension.size));
    return all;
  }
  std::string name_in_group() const { return name.substr(name.rfind('/') + 1); }

  /// Empty unless the attribute is there and numeric.
  std::vector<double> numbers(const char* key) const {
    std::size_t count = 0;
    if (nc_inq_attlen(group, id, key, &count) != NC_NOERR) return {};
    std::vector<double> values(count);
    if (nc_get_att_double(group, id, key, values.data()) != NC_NOERR) return {};
    return values;
  }
  /// Empty unless the attribute is there and is text.
  std::string words(const char* key) const {
    nc_type kind = NC_NAT;
    std::size_t count = 0;
    if (nc_inq_att(group, id, key, &kind, &count) != NC_NOERR) return "";
    std::string found(kind == NC_CHAR ? count : 0, '\0');
    if (kind == NC_CHAR) file->check(nc_get_att_text(group, id, key, found.data()));
    if (char* letters = nullptr; kind == NC_STRING && count == 1) {
      file->check(nc_get_att_string(group, id, key, &letters));
      found = letters != nullptr ? letters : "";
      nc_free_string(1, &letters);
    }
    return found.substr(0, found.find('\0'));
  }
  bool has_real_attribute(const char* key) const {
    nc_type kind = NC_NAT;
    return nc_inq_atttype(group, id, key, &kind) == NC_NOERR &&
           (kind == NC_FLOAT || kind == NC_DOUBLE);
  }

  std::shared_ptr<NetcdfHandle> file;
  int group;
  int id;
  std::string name;
  nc_type type = NC_NAT;
  std::size_t type_bytes = 0;
  std::vector<Dimension> dimensions;
};

inline void list_variables(const std::shared_ptr<NetcdfHandle>& file, int group,
                           const std::string& prefix, std::vector<NetcdfVariable>& all) {
  int count = 0;
  file->check(nc_inq_nvars(group, &count));
  for (int id = 0; id < count; ++id) all.emplace_back(file, group, id, prefix);
  file->check(nc_inq_grps(group, &count, nullptr));
  std::vector<int> children(count + 1);
  file->check(nc_inq_grps(group, &count, children.data()));
  for (const int child : std::span{children}.first(count)) {
    NetcdfName name{};
    file->check(nc_inq_grpname(child, name.data()));
    list_variables(file, child, prefix + name.data() + "/", all);
  }
}

/// The library reads zeros past the end of a classic file, so its length is checked here: the
/// header, laid out as the format prescribes, and then every variable.
inline void check_classic_length(const NetcdfHandle& file, int format,
                                 const std::vector<NetcdfVariable>& all, Index file_bytes) {
  const double word = format == NC_FORMAT_CDF5 ? 8 : 4;
  const auto padded = [](double bytes) { return std::ceil(bytes / 4) * 4; };
  const auto named = [&](std::string_view name) { return word + padded(name.size()); };
  NetcdfName name{};
  const auto attributes = [&](int variable) {
    double bytes = 4 + word;
    for (int n = 0; nc_inq_attname(file.id(), variable, n, name.data()) == NC_NOERR; ++n) {
      nc_type type = NC_NAT;
      std::size_t count = 0;
      std::size_t each = 0;
      file.check(nc_inq_att(file.id(), variable, name.data(), &type, &count));
      file.check(nc_inq_type(file.id(), type, nullptr, &each));
      bytes += named(name.data()) + 4 + word + padded(count * each);
    }
    return bytes;
  };
  double least = 4 + word + 2 * (4 + word) + attributes(NC_GLOBAL);
  for (int n = 0; nc_inq_dimname(file.id(), n, name.data()) == NC_NOERR; ++n) {
    least += named(name.data()) + word;
  }
  for (const NetcdfVariable& variable : all) {
    least += named(variable.name) + word * (2 + variable.dimensions.size()) + 4 +
             attributes(variable.id) + (format == NC_FORMAT_CLASSIC ? 4 : 8) + variable.bytes();
  }
  if (least > static_cast<double>(file_bytes)) {
    refuse(file.name(), " is cut short, or its header is wrong: it should hold ",
           bytes_text(least));
  }
}

}  // namespace dnmf::detail
#endif
