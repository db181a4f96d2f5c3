// Built with none of the file libraries. Each of their formats must name the package that adds it,
// and the fuzzer's checks must hold for the inputs below.
#include "fuzz.cpp"  // NOLINT(bugprone-suspicious-include): so that the fuzzer always compiles

#include <iostream>

namespace {

using namespace std::string_view_literals;

constexpr std::array fuzzed{
    // The empty cells at its end made the one row a comment, and the last label that of row -1.
    "ke re%%Matr;205;0;;;;;;;);;;;:;;;;;;;\377,he\377tr;;;;;;\neal gener\n2\377 \377\377\3777\377\n"
    "#e%%Matr;205;0;;;;;;;);;;;;;;;;;;\377,he\377tr;;;;;;\n"sv,
    // Its first column counted as one of words for the header's sake, and had none below that.
    "id,time,a,b,Tot11,class0,1,2,3\n2Total,1Total4,7\nMean,2,3,\tSD,,1,1,1\n"sv,
};

bool names(std::string_view package, FunctionRef<void()> work) {
  try {
    work();
  } catch (const Error& error) {
    if (std::string_view{error.what()}.find(package) != std::string_view::npos) return true;
  }
  std::cerr << "no error named " << package << '\n';
  return false;
}

}  // namespace

int main() {
  for (const std::string_view input : fuzzed) {
    LLVMFuzzerTestOneInput(reinterpret_cast<const std::uint8_t*>(input.data()), input.size());
  }
  bool passed = names("libhdf5-dev", [] { OutputFormat::of("a.h5"); });
  for (const auto& [start, package] : {std::pair{"\x1f\x8b"sv, "zlib1g-dev"},
                                       {"PK\3\4"sv, "libzip-dev"},
                                       {"\x89HDF\r\n\x1a\n"sv, "libhdf5-dev"},
                                       {"CDF\1"sv, "libnetcdf-dev"},
                                       {"MATLAB 5.0\0"sv, "libmatio-dev"}}) {
    const auto file = File::scratch({});
    file.write(0, start.data(), std::ssize(start));
    passed &= names(package, [&] { read_info(text("/proc/self/fd/", file.descriptor())); });
  }
  return passed ? 0 : 1;
}
