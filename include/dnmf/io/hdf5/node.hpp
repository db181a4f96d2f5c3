// The HDF5 library's groups, datasets and attributes, as values that close themselves.
#pragma once

#include <dnmf/io/arrays/array.hpp>
#include <dnmf/io/open_containers.hpp>

#ifdef DNMF_WITH_HDF5
#include <hdf5.h>

#ifdef DNMF_WITH_LZF
extern "C" {
#include <lzf.h>
}
#endif

#include <mutex>
#include <optional>

namespace dnmf::detail {

/// While one lives, this thread alone calls HDF5, and HDF5 prints nothing.
class Hdf5Turn {
 public:
  Hdf5Turn() {
    H5Eget_auto2(H5E_DEFAULT, &printer_, &printer_data_);
    H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  }
  Hdf5Turn(const Hdf5Turn&) = delete;
  Hdf5Turn& operator=(const Hdf5Turn&) = delete;
  ~Hdf5Turn() { H5Eset_auto2(H5E_DEFAULT, printer_, printer_data_); }

 private:
  std::scoped_lock<std::recursive_mutex> lock_{container_mutex()};
  H5E_auto2_t printer_ = nullptr;
  void* printer_data_ = nullptr;
};

/// The innermost cause of the call that has just failed.
inline std::string hdf5_reason() {
  std::string reason = "no reason is given";
  const auto keep = [](unsigned depth, const H5E_error2_t* error, void* to) -> herr_t {
    if (depth == 0 && error->desc != nullptr) *static_cast<std::string*>(to) = error->desc;
    return 0;
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, keep, &reason);
  std::erase(reason, '\n');
  return reason;
}

/// Shares any HDF5 identifier; a negative one is a failure.
class Hdf5Id {
 public:
  Hdf5Id(hid_t id = -1) : id_(new hid_t{id}, close) {}
  operator hid_t() const { return *id_; }

 private:
  static void close(const hid_t* id) {
    const Hdf5Turn turn;
    if (*id >= 0) H5Idec_ref(*id);
    delete id;
  }
  std::shared_ptr<const hid_t> id_;
};

/// Of float32, float64, int32, int64 or a narrower integer, in this machine's byte order.
inline hid_t hdf5_type(NumberType type) {
  if (type.kind == 'f') return type.bytes == 4 ? H5T_NATIVE_FLOAT : H5T_NATIVE_DOUBLE;
  if (type.bytes == 1) return type.kind == 'i' ? H5T_NATIVE_INT8 : H5T_NATIVE_UINT8;
  if (type.bytes == 2) return type.kind == 'i' ? H5T_NATIVE_INT16 : H5T_NATIVE_UINT16;
  return type.bytes == 4 ? H5T_NATIVE_INT32 : H5T_NATIVE_INT64;
}

inline Hdf5Id hdf5_string_type(std::size_t size = H5T_VARIABLE,
                               H5T_cset_t letters = H5T_CSET_UTF8) {
  Hdf5Id type = H5Tcopy(H5T_C_S1);
  H5Tset_size(type, size);
  H5Tset_cset(type, letters);
  return type;
}

inline constexpr H5Z_filter_t lzf_filter = 32000;

/// Teaches HDF5 to read h5py's LZF compression, unless a plugin already has.
inline void register_lzf() {
#ifdef DNMF_WITH_LZF
  const auto inflate = [](unsigned flags, std::size_t count, const unsigned* settings,
                          std::size_t packed, std::size_t* room, void** bytes) -> std::size_t {
    if ((flags & H5Z_FLAG_REVERSE) == 0) return 0;
    const std::size_t most = std::min<std::size_t>(88 * packed, 0xffffffffU);  // LZF's best ratio
    for (std::size_t size = std::max<std::size_t>(count > 2 ? settings[2] : 0, packed);;
         size *= 2) {
      void* plain = H5allocate_memory(size, true);
      const unsigned got = plain ? lzf_decompress(*bytes, packed, plain, size) : 0;
      H5free_memory(got > 0 ? std::exchange(*bytes, plain) : plain);
      if (got > 0) *room = size;
      if (got > 0 || size >= most) return got;
    }
  };
  const H5Z_class2_t filter{H5Z_CLASS_T_VERS, lzf_filter, 0, 1, "lzf", nullptr, nullptr, inflate};
  if (H5Zfilter_avail(lzf_filter) <= 0) H5Zregister(&filter);
#endif
}

/// Whether to take HDF5's lock on a file. Many clusters' file systems have no locks.
enum class Hdf5Locking { avoided, as_by_default };

/// A file that is open for reading. The caller holds an Hdf5Turn.
class Hdf5File {
 public:
  Hdf5File(const std::filesystem::path& path, Hdf5Locking locking)
      : open_(path, [this] { close(); }) {
    const Hdf5Id access = H5Pcreate(H5P_FILE_ACCESS);
#if H5_VERSION_GE(1, 10, 7)
    H5Pset_file_locking(access, false, true);
#endif
    if (locking == Hdf5Locking::avoided) id_ = H5Fopen(path.c_str(), H5F_ACC_RDONLY, access);
    // A file that the application or netCDF has open can only be opened again in the same way.
    if (id_ < 0) id_ = H5Fopen(path.c_str(), H5F_ACC_RDONLY, H5P_DEFAULT);
    if (id_ >= 0) return;
    const std::string reason = hdf5_reason();
    const bool is_locked = reason.find(" lock") != std::string::npos;
    refuse(path.string(), is_locked ? " is in use: " : " is cut short or damaged: ", reason);
  }

  hid_t id() const { return id_; }
  /// Throws if the file has changed.
  void check() const { open_.check(); }

 private:
  /// Any group or dataset that is left open would keep the file so. HDF5 never gives out an
  /// identifier again, so their owners' later calls only fail.
  void close() const {
    const Hdf5Turn turn;
    constexpr unsigned own = H5F_OBJ_DATASET | H5F_OBJ_GROUP | H5F_OBJ_DATATYPE | H5F_OBJ_LOCAL;
    if (id_ < 0) return;
    for (hid_t object = -1; H5Fget_obj_ids(id_, own, 1, &object) > 0;) {
      if (H5Idec_ref(object) < 0) break;
    }
    H5Fclose(id_);
  }

  hid_t id_ = -1;
  OpenContainer open_;
};

/// A group or a dataset. The caller holds an Hdf5Turn.
class Hdf5Node {
 public:
  static Hdf5Node root(const std::filesystem::path& path,
                       Hdf5Locking locking = Hdf5Locking::avoided) {
    register_lzf();
    const auto file = std::make_shared<const Hdf5File>(path, locking);
    return {file, H5Oopen(file->id(), "/", H5P_DEFAULT), path, ""};
  }

  hid_t id() const { return id_; }
  const std::string& file_name() const { return file_name_; }
  /// From the root, with no leading slash.
  const std::string& path() const { return path_; }
  std::string name() const { return text(file_name_, " (", path_, ")"); }
  /// The file that it lies in, which is another if a link led here.
  std::filesystem::path holder() const {
    std::string name(4_KiB, '\0');
    H5Fget_name(id_, name.data(), name.size());
    return name.substr(0, name.find('\0'));
  }
  bool is_dataset() const { return H5Iget_type(id_) == H5I_DATASET; }

  std::optional<Hdf5Node> find(const std::string& below) const {
    Hdf5Node node{file_, H5Oopen(id_, below.c_str(), H5P_DEFAULT), file_name_,
                  path_.empty() ? below : path_ + "/" + below};
    if (node.id() < 0) {
      const std::string reason = hdf5_reason();
      if (H5Lexists(id_, below.c_str(), H5P_DEFAULT) <= 0) return {};
      refuse(node.name(), " is damaged, or too new for HDF5 ", H5_VERS_MAJOR, ".", H5_VERS_MINOR,
             ": ", reason);
    }
    // Read piece by piece, a chunk that the cache can't hold would be inflated for every piece.
    if (const Index bytes = node.is_dataset() ? node.chunk_bytes() : 0; bytes > 512_KiB) {
      const Hdf5Id access = H5Pcreate(H5P_DATASET_ACCESS);
      H5Pset_chunk_cache(access, H5D_CHUNK_CACHE_NSLOTS_DEFAULT, bytes + 1_KiB, 1);
      node.id_ = {};
      node.id_ = H5Dopen2(id_, below.c_str(), access);
    }
    return node;
  }
  Hdf5Node at(const std::string& below) const {
    if (auto node = find(below)) return *node;
    refuse(name(), " is damaged: it has no ", below);
  }

  /// The paths of everything below this group.
  std::vector<std::string> descendants() const {
    std::vector<std::string> paths;
    const auto keep = [](hid_t, const char* path, const H5L_info_t* link, void* to) -> herr_t {
      if (link->type == H5L_TYPE_HARD) static_cast<decltype(paths)*>(to)->emplace_back(path);
      return 0;
    };
    check(H5Lvisit(id_, H5_INDEX_NAME, H5_ITER_INC, keep, &paths));
    return paths;
  }

  bool has_attribute(const char* key) const { return H5Aexists(id_, key) > 0; }
  /// Empty unless the attribute is one string.
  std::string text_attribute(const char* key) const {
    const Hdf5Id attribute = H5Aopen(id_, key, H5P_DEFAULT);
    const Hdf5Id type = H5Aget_type(attribute);
    if (H5Tget_class(type) != H5T_STRING || size_of_attribute(attribute) != 1) return "";
    return read_strings(type, 1, [&](hid_t as, void* to) { return H5Aread(attribute, as, to); })[0];
  }
  /// Throws unless the attribute is `count` numbers.
  std::vector<Index> number_attribute(const char* key, Index count) const {
    const Hdf5Id attribute = H5Aopen(id_, key, H5P_DEFAULT);
    std::vector<Index> numbers(count);
    if (size_of_attribute(attribute) != count ||
        H5Aread(attribute, H5T_NATIVE_INT64, numbers.data()) < 0) {
      refuse(name(), " is damaged: its attribute ", key, " should be ", count, " number(s)");
    }
    return numbers;
  }

  // Of a dataset.

  Hdf5Id type() const { return H5Dget_type(id_); }
  Hdf5Id creation() const { return H5Dget_create_plist(id_); }
  std::vector<Index> sides() const {
    std::array<hsize_t, H5S_MAX_RANK> all{};
    const int count = H5Sget_simple_extent_dims(Hdf5Id{H5Dget_space(id_)}, all.data(), nullptr);
    return {all.begin(), all.begin() + std::max(count, 0)};
  }
  /// Empty where it has no chunks.
  std::vector<Index> chunk_sides() const {
    std::array<hsize_t, H5S_MAX_RANK> all{};
    const int count = H5Pget_chunk(creation(), all.size(), all.data());
    return {all.begin(), all.begin() + std::max(count, 0)};
  }
  Index chunk_bytes() const {
    std::uint64_t bytes = H5Tget_size(type());
    for (const Index side : chunk_sides()) bytes *= side;
    return std::min<std::uint64_t>(bytes, 4_GiB);
  }

  /// Reads a range along each of a dataset's axes.
  herr_t read(const std::vector<Range>& box, hid_t as, void* to) const {
    std::array<hsize_t, H5S_MAX_RANK> start{};
    std::array<hsize_t, H5S_MAX_RANK> count{};
    std::ranges::transform(box, start.begin(), &Range::begin);
    std::ranges::transform(box, count.begin(), &Range::size);
    const Hdf5Id space = H5Dget_space(id_);
    H5Sselect_hyperslab(space, H5S_SELECT_SET, start.data(), nullptr, count.data(), nullptr);
    const Hdf5Id packed =
        H5Screate_simple(H5Sget_simple_extent_ndims(space), count.data(), nullptr);
    check(H5Dread(id_, as, packed, space, H5P_DEFAULT, to));
    // The library keeps a virtual dataset's sources open, and silently skips one that it can't
    // open.
    if (H5Pget_layout(creation()) == H5D_VIRTUAL) check_spare_descriptor();
    return 0;
  }

  /// `count` strings of the type `stored`, which read(type in memory, address) fetches.
  std::vector<std::string> read_strings(hid_t stored, Index count,
                                        FunctionRef<herr_t(hid_t, void*)> fetch) const {
    std::vector<std::string> strings;
    if (H5Tis_variable_str(stored) > 0) {
      std::vector<char*> pointers(count);
      check(fetch(hdf5_string_type(H5T_VARIABLE, H5Tget_cset(stored)), pointers.data()));
      for (char* pointer : pointers) {
        strings.emplace_back(pointer != nullptr ? pointer : "");
        H5free_memory(pointer);
      }
      return strings;
    }
    const std::size_t size = std::min<std::size_t>(H5Tget_size(stored), 4_KiB) + 1;
    std::string letters(count * size, '\0');
    check(fetch(hdf5_string_type(size, H5Tget_cset(stored)), letters.data()));
    for (Index n = 0; n < count; ++n) strings.emplace_back(letters.c_str() + n * size);
    return strings;
  }

 private:
  Hdf5Node(std::shared_ptr<const Hdf5File> file, Hdf5Id id, std::string file_name, std::string path)
      : file_(std::move(file)),
        id_(std::move(id)),
        file_name_(std::move(file_name)),
        path_(std::move(path)) {}

  static Index size_of_attribute(hid_t attribute) {
    return H5Sget_simple_extent_npoints(Hdf5Id{H5Aget_space(attribute)});
  }
  void check_spare_descriptor() const {
    const int spare = ::open("/", O_RDONLY | O_CLOEXEC);
    if (spare >= 0) return void(::close(spare));
    if (errno != EMFILE && errno != ENFILE) return;
    fail(name(),
         " is a virtual dataset with more sources than can be open at once: raise ulimit -n");
  }
  herr_t check(herr_t status) const {
    if (status >= 0) return status;
    const std::string reason = hdf5_reason();
    file_->check();
    refuse(name(), " is damaged: ", reason);
  }

  std::shared_ptr<const Hdf5File> file_;
  Hdf5Id id_;
  std::string file_name_;
  std::string path_;
};

}  // namespace dnmf::detail
#endif
