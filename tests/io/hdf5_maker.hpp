// Makes HDF5 files with the library itself.
#pragma once

#include "files.hpp"

#include <dnmf/io/hdf5/node.hpp>

namespace test {

using dnmf::detail::hdf5_string_type;
using dnmf::detail::Hdf5Id;
using Numbers = std::vector<double>;
using Sides = std::vector<hsize_t>;

inline Numbers flat_sample() { return {1, 0, 3, 4, 0, 7, 0, 0}; }

/// Makes an HDF5 file, and groups as they are named. It is complete once this is gone.
class Hdf5Maker {
 public:
  explicit Hdf5Maker(const Path& path)
      : file_(H5Fcreate(path.c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT)) {
    H5Pset_create_intermediate_group(links_, 1);
  }

  void numbers(const std::string& name, const Numbers& values, const Sides& sides = {},
               hid_t type = H5T_IEEE_F32LE, hid_t creation = H5P_DEFAULT) const {
    const Hdf5Id data = dataset(name, type, sides.empty() ? Sides{values.size()} : sides, creation);
    if (!values.empty()) write(data, H5T_NATIVE_DOUBLE, values.data());
  }
  void sparse(const std::string& name, const Numbers& offsets, const Numbers& indices,
              const Numbers& values, hid_t creation = H5P_DEFAULT) const {
    numbers(name + "/indptr", offsets, {}, H5T_STD_I64LE, creation);
    numbers(name + "/indices", indices, {}, H5T_STD_I32LE, creation);
    numbers(name + "/data", values, {}, H5T_IEEE_F32LE, creation);
  }
  /// `items` holds `count` values of the type, as they are to be stored.
  void items(const std::string& name, hid_t type, const Sides& sides, const void* items) const {
    write(dataset(name, type, sides, H5P_DEFAULT), type, items);
  }
  void strings(const std::string& name, const std::vector<const char*>& words) const {
    items(name, hdf5_string_type(), {words.size()}, static_cast<const void*>(words.data()));
  }

  void set(const std::string& name, const char* key, const char* word) const {
    set(name, key, hdf5_string_type(), H5Screate(H5S_SCALAR), static_cast<const void*>(&word));
  }
  void set(const std::string& name, const char* key, const std::vector<Index>& values) const {
    const hsize_t count = values.size();
    set(name, key, H5T_NATIVE_INT64, H5Screate_simple(1, &count, nullptr), values.data());
  }

 private:
  Hdf5Id dataset(const std::string& name, hid_t type, const Sides& sides, hid_t creation) const {
    const Hdf5Id space = H5Screate_simple(sides.size(), sides.data(), nullptr);
    return H5Dcreate2(file_, name.c_str(), type, space, links_, creation, H5P_DEFAULT);
  }
  static void write(hid_t data, hid_t type, const void* values) {
    REQUIRE(H5Dwrite(data, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values) >= 0);
  }
  void set(const std::string& name, const char* key, hid_t type, const Hdf5Id& space,
           const void* values) const {
    const Hdf5Id node = H5Oopen(file_, name.c_str(), H5P_DEFAULT);
    const Hdf5Id attribute = H5Acreate2(node, key, type, space, H5P_DEFAULT, H5P_DEFAULT);
    REQUIRE(H5Awrite(attribute, type, values) >= 0);
  }

  Hdf5Id file_;
  Hdf5Id links_ = H5Pcreate(H5P_LINK_CREATE);
};

}  // namespace test
