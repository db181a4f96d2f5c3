// The formats that people try and dnmf doesn't read, so that a refusal can name them.
#pragma once

#include <dnmf/io/bytes.hpp>

namespace dnmf::detail {

struct ForeignFormat {
  std::string_view signature;  ///< its first bytes, with ? for any byte
  const char* name;
  const char* advice;
};

inline constexpr ForeignFormat zarr_format{"", "a Zarr store",
                                           "open it in Python, with zarr or anndata, and pass that "
                                           "to dnmf.fit, or save it as .npy or .h5ad"};

[[noreturn]] inline void refuse_foreign(const std::string& path, const ForeignFormat& format) {
  refuse(path, " is ", format.name, ", which dnmf doesn't read: ", format.advice);
}

/// Throws for a file that starts as such a format does. Text has no zero bytes, so a table that
/// starts with the gene PAR1 passes.
inline void refuse_if_foreign(const std::string& path, std::string_view start) {
  constexpr const char* as_frame =
      "read it in Python, with pandas or polars, and pass the frame to dnmf.fit, or save it as CSV";
  constexpr const char* as_spectrogram = "save its magnitude spectrogram as .npy";
  constexpr const char* as_array = "save its numbers as .npy";
  constexpr const char* from_r = "save its matrix from R with write.csv or Matrix::writeMM";
  constexpr const char* unpacked = "unpack it, or pack it with gzip";
  constexpr std::array<ForeignFormat, 19> formats{{
      {"PAR1", "a Parquet file", as_frame},
      {"ARROW1", "an Arrow or Feather file", as_frame},
      {"\xd0\xcf\x11\xe0", "an Excel workbook or another Office file", "save its sheet as CSV"},
      {"RIFF????WAVE", "a WAV file", as_spectrogram},
      {"RF64????WAVE", "a WAV file", as_spectrogram},
      {"fLaC", "a FLAC file", as_spectrogram},
      {"ID3", "an MP3 file", as_spectrogram},
      {"II*", "a TIFF image", as_array},
      {"MM?*", "a TIFF image", as_array},
      {"\x89PNG", "a PNG image", as_array},
      {"\xff\xd8\xff", "a JPEG image", as_array},
      {"\x80\x04", "a Python pickle", as_array},
      {"\x80\x05", "a Python pickle", as_array},
      {"X\n", "an RDS file", from_r},
      {"RDX", "an RData file", from_r},
      {"SQLite format 3", "an SQLite database", "export its table as CSV"},
      {"BZh", "compressed with bzip2", unpacked},
      {"\xfd"
       "7zXZ",
       "compressed with xz", unpacked},
      {"\x28\xb5\x2f\xfd", "compressed with zstd", unpacked},
  }};
  if (start.find('\0') == std::string_view::npos) return;
  for (const ForeignFormat& format : formats) {
    const auto is_same = [](char wanted, char found) { return wanted == '?' || wanted == found; };
    if (std::ranges::equal(format.signature, start.substr(0, format.signature.size()), is_same)) {
      refuse_foreign(path, format);
    }
  }
}

}  // namespace dnmf::detail
