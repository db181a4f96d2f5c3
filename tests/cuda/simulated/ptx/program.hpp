// The PTX that nvcc makes of a kernel, decoded, and the warp that runs it.
#pragma once

#include "../inside.hpp"

#include <array>
#include <span>
#include <string_view>

namespace simulated::ptx {

inline constexpr int warp_size = 32;

/// A register of any type. A narrower value is extended as its type says.
using Word = std::uint64_t;
using Lanes = std::array<Word, warp_size>;
/// One bit for each thread of a warp.
using Mask = std::uint32_t;

/// The state spaces. Each but the global one has a window of small addresses, so an address tells
/// its space, and `cvta` changes nothing.
enum class Space : std::uint8_t { global, shared, local, argument, constant };
inline constexpr int spaces = 5;
constexpr Word window_of(Space space) { return Word{static_cast<std::uint8_t>(space)} << 28U; }

/// The registers that every kernel has.
enum Special : std::uint8_t { thread_index, block_size, block_index, grid_size, carry, specials };

/// Addresses that may be read. Each thread has its own copy of the local ones, `stride` apart.
struct Region {
  Word first = 0;
  Word bytes = 0;
  char* data = nullptr;
  Word stride = 0;
};

struct Warp {
  Lanes* registers = nullptr;
  Lanes* constants = nullptr;
  std::array<Region, spaces> regions{};  ///< The global one is the allocation that was last used.

  /// The complement of a constant's number stands for it.
  Lanes& operator[](int operand) const {
    return operand >= 0 ? registers[operand] : constants[~operand];
  }
};

struct Instruction {
  enum class Kind : std::uint8_t { plain, branch, whole_warp, barrier, exit };
  using Action = void (*)(const Instruction&, Warp&, Mask);

  Kind kind = Kind::plain;
  Action action = nullptr;
  std::vector<int> operands;
  int guard = -1;  ///< the predicate that it depends on, if any
  bool negated = false;
  int target = 0;   ///< of a branch
  Word offset = 0;  ///< of an address
  /// The spaces that an access may reach, with a bit for each.
  unsigned reach = 0;
};

/// Sets an instruction's kind and action. `shape` has a letter for each operand, in the order of
/// the text, with the braces of a vector. It returns false for an instruction that it doesn't know.
bool decode(std::string_view opcode, std::string_view shape, Instruction& instruction);

struct Kernel {
  std::vector<Instruction> code;  ///< with the functions that it calls inlined
  std::vector<Lanes> constants;
  std::vector<char> constant_memory;
  int registers = specials;
  Word local_bytes = 0;
  Word argument_bytes = 0;
  unsigned most_threads = 1024;
};

/// Decodes a kernel that has one argument. It throws for all that it doesn't know.
Kernel parse(std::string_view module, std::string_view name);

/// Runs every block of a grid, in a random order.
void run(Kernel& kernel, const cudaLaunchConfig_t& config, std::span<char> argument);

/// Makes a kernel known to the runtime by an address, as nvcc's host code does for its own.
void add_kernel(const void* address, std::string_view module, std::string_view name);

}  // namespace simulated::ptx
