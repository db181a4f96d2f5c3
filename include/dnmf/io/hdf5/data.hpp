// An HDF5 dataset as an array, as a dense matrix, or as labels.
#pragma once

#include <dnmf/io/arrays/slab_file.hpp>
#include <dnmf/io/arrays/unfolded.hpp>
#include <dnmf/io/hdf5/shards.hpp>

#ifdef DNMF_WITH_HDF5
namespace dnmf::detail {

/// h5py stores bool as an enumeration.
inline bool holds_numbers(const Hdf5Node& node) {
  const H5T_class_t kind = node.is_dataset() ? H5Tget_class(node.type()) : H5T_NO_CLASS;
  return kind == H5T_INTEGER || kind == H5T_FLOAT ||
         (kind == H5T_ENUM && H5Tget_nmembers(node.type()) == 2);
}

/// The dataset's type, if it is one that Array knows.
inline std::optional<NumberType> standard_type(const Hdf5Node& node) {
  const Hdf5Id type = node.type();
  const Index bytes = H5Tget_size(type);
  const auto order = H5Tget_order(type) == H5T_ORDER_BE ? std::endian::big : std::endian::little;
  for (const hid_t ieee : {H5T_IEEE_F32LE, H5T_IEEE_F32BE, H5T_IEEE_F64LE, H5T_IEEE_F64BE}) {
    if (H5Tequal(type, ieee) > 0) return NumberType{'f', bytes, order};
  }
  const NumberType whole{H5Tget_sign(type) == H5T_SGN_NONE ? 'u' : 'i', bytes, order};
  if (H5Tget_class(type) == H5T_ENUM && bytes == 1) return NumberType{'i', 1};
  // NumPy's float16, which HDF5 has no name for.
  if (H5Tget_class(type) == H5T_FLOAT && bytes == 2 && H5Tget_ebias(type) == 15) {
    return NumberType{'f', 2, order};
  }
  const bool is_full = std::cmp_equal(H5Tget_precision(type), 8 * bytes);
  if (H5Tget_class(type) == H5T_INTEGER && is_full && whole.is_known()) return whole;
  return {};
}

/// Checks that a dataset can be read, and returns how many numbers it has.
inline Index checked_size(const Hdf5Node& node) {
  if (!holds_numbers(node)) refuse(node.name(), " doesn't hold real numbers");
  const Hdf5Id creation = node.creation();
  for (int n = 0; n < H5Pget_nfilters(creation); ++n) {
    const H5Z_filter_t filter =
        H5Pget_filter2(creation, n, nullptr, nullptr, nullptr, 0, nullptr, nullptr);
    if (H5Zfilter_avail(filter) > 0) continue;
    if (filter == lzf_filter) refuse_without(node.name(), "LZF", "liblzf-dev");
    refuse(node.name(), " is compressed with HDF5 filter ", filter,
           ": install its plugin, and name the plugin's folder in HDF5_PLUGIN_PATH");
  }
  check_shards(node);
  double size = 1;
  for (const Index side : node.sides()) size *= static_cast<double>(static_cast<hsize_t>(side));
  hsize_t file_bytes = 0;
  H5Fget_filesize(Hdf5Id{H5Iget_file_id(node.id())}, &file_bytes);
  const bool is_elsewhere =
      H5Pget_layout(creation) == H5D_VIRTUAL || H5Pget_external_count(creation) > 0;
  if (!is_elsewhere || size > 0x1p53) {
    const double bytes = size * static_cast<double>(H5Tget_size(node.type()));
    check_plausible(node.name(), std::max<double>(bytes, node.chunk_bytes()), file_bytes);
  }
  return static_cast<Index>(size);
}

/// The numbers of a dataset that lies in one plain run, to be read without the library.
inline std::optional<Array> plain_array(const Hdf5Node& node) {
  const Index size = checked_size(node);
  const haddr_t offset = H5Dget_offset(node.id());
  const auto type = standard_type(node);
  if (offset == HADDR_UNDEF || !type || H5Dget_storage_size(node.id()) == 0) return {};
  return Array::checked(std::make_shared<FileBytes>(node.name(), File::open(node.holder())), offset,
                        size, *type);
}

/// A dataset of one dimension, converted to T.
template <Number T>
class Hdf5Bytes final : public Bytes {
 public:
  Hdf5Bytes(Hdf5Node node, Index size) : Bytes(node.name()), node_(std::move(node)), size_(size) {}

  Index most() const override { return size_ * size_of<T>; }
  Index read_some(Index offset, void* to, Index count) override {
    const Hdf5Turn turn;
    const Range wanted =
        Range{offset / size_of<T>, (offset + count) / size_of<T>}.overlap({0, size_});
    if (!wanted.empty()) node_.read(Box{wanted}, hdf5_type(NumberType::of<T>()), to);
    return wanted.size() * size_of<T>;
  }

 private:
  Hdf5Node node_;
  Index size_;
};

inline Array hdf5_array(const Hdf5Node& node) {
  if (auto plain = plain_array(node)) return *plain;
  if (node.sides().size() != 1) refuse(node.name(), " is damaged: it should have one dimension");
  const Index size = node.sides()[0];
  const auto as = [&]<Number T>(T) {
    return Array{std::make_shared<Hdf5Bytes<T>>(node, size), 0, size, NumberType::of<T>()};
  };
  const NumberType type = standard_type(node).value_or(NumberType{});
  if (type.kind == 'f') return type.bytes <= 4 ? as(0.0F) : as(0.0);
  const bool is_signed = type.kind == 'i';
  if (type.bytes == 1) return is_signed ? as(std::int8_t{}) : as(std::uint8_t{});
  if (type.bytes == 2) return is_signed ? as(std::int16_t{}) : as(std::uint16_t{});
  return is_signed && type.bytes == 4 ? as(std::int32_t{}) : as(Index{});
}

/// `info` has all but the shape. MATLAB's matrices, whose major axis is Axis::cols, are stored
/// with their sides swapped.
inline FilePointer open_hdf5_dense(const Hdf5Node& node, MatrixInfo info) {
  const bool by_rows = info.major == Axis::rows;
  const auto shape_of = [&](const std::vector<Index>& sides) {
    return by_rows ? Shape{sides[0], sides[1]} : Shape{sides[1], sides[0]};
  };
  info.shape = shape_of(node.sides());
  if (auto plain = plain_array(node)) return std::make_shared<PackedFile>(std::move(info), *plain);

  const Shape chunk = node.chunk_sides().size() == 2 ? shape_of(node.chunk_sides()) : Shape{1, 1};
  check_shape(node.name(), chunk);
  info.set_type(standard_type(node).value_or(NumberType{}));
  info.held_bytes = 2 * node.chunk_bytes();
  return std::make_shared<SlabFile>(std::move(info), chunk, [=](Block block, double* to) {
    const Hdf5Turn turn;
    node.read(by_rows ? Box{block.rows, block.cols} : Box{block.cols, block.rows},
              H5T_NATIVE_DOUBLE, to);
  });
}

/// A dataset of more than two dimensions, whose sides MATLAB stores in reverse.
inline FilePointer open_hdf5_unfolded(const Hdf5Node& node, MatrixInfo info,
                                      const ReadOptions& options) {
  const bool is_reversed = info.major == Axis::cols;
  const auto in_order = [is_reversed](auto along_axes) {
    if (is_reversed) std::ranges::reverse(along_axes);
    return along_axes;
  };
  const Unfolding how{info.name, in_order(node.sides()), is_reversed, options};
  if (auto plain = plain_array(node)) return open_unfolded(std::move(info), how, *plain);
  info.set_type(standard_type(node).value_or(NumberType{}));
  info.held_bytes = 2 * node.chunk_bytes();
  const auto read = [=](const Box& box, double* to) {
    const Hdf5Turn turn;
    node.read(in_order(box), H5T_NATIVE_DOUBLE, to);
  };
  return std::make_shared<UnfoldedFile>(std::move(info), how, in_order(node.chunk_sides()), read);
}

/// Labels from a dataset of `count` strings, integers, or records whose first field is a string.
/// Empty for anything else.
inline LabelSource hdf5_labels(const std::optional<Hdf5Node>& found, Index count) {
  if (!found || !found->is_dataset() || found->sides() != std::vector{count}) return {};
  const Hdf5Node& node = *found;
  check_shards(node);
  if (H5Tget_class(node.type()) == H5T_INTEGER) {
    return [numbers = hdf5_array(node)](Range range) {
      std::vector<std::string> labels;
      for (Cursor<Index> next{numbers, range}; std::ssize(labels) < range.size();) {
        labels.push_back(std::to_string(next.next()));
      }
      return labels;
    };
  }
  Hdf5Id stored = node.type();
  std::shared_ptr<char> field;
  if (H5Tget_class(stored) == H5T_COMPOUND) {
    field = {H5Tget_member_name(stored, 0), H5free_memory};
    stored = H5Tget_member_type(stored, 0);
  }
  if (H5Tget_class(stored) != H5T_STRING) return {};
  return [node, stored, field](Range range) {
    const Hdf5Turn turn;
    return node.read_strings(stored, range.size(), [&](hid_t as, void* to) {
      if (!field) return node.read(Box{range}, as, to);
      const Hdf5Id record = H5Tcreate(H5T_COMPOUND, H5Tget_size(as));
      H5Tinsert(record, field.get(), 0, as);
      return node.read(Box{range}, record, to);
    });
  };
}

}  // namespace dnmf::detail
#endif
