#include "doppio/utils/error.h"

#include <fmt/format.h>

namespace doppio {

std::string VFormat(fmt::string_view format, fmt::format_args args) {
  return fmt::vformat(format, args);
}

// A name or a list from a file can be of any length. The cause is at one end or the other.
void VFail(fmt::string_view format, fmt::format_args args) {
  constexpr size_t kKeptAtEachEnd = 1000;
  std::string message = VFormat(format, args);
  if (message.size() > 3 * kKeptAtEachEnd) {
    const auto start_of_character = [&](size_t at) {
      while (at > 0 && (message[at] & 0xc0) == 0x80) --at;
      return at;
    };
    const size_t from = start_of_character(kKeptAtEachEnd);
    message.replace(from, start_of_character(message.size() - kKeptAtEachEnd) - from, " ... ");
  }
  throw Error(message);
}

}  // namespace doppio
