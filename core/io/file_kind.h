#pragma once

#include <cstdint>
#include <initializer_list>
#include <string_view>

#include "doppio/utils/function_ref.h"

// Tells what a file is, so that one in the wrong place is named and not just called damaged.
namespace doppio {

enum class FileKind : uint8_t {
  kUnknown,
  kTextNet,
  kBinaryNet,
  kNpy,
  kZip,
  kSafetensors,
  kMiniDb,
  // Doppio reads none of these anywhere.
  kForeign,
};

struct Identity {
  FileKind kind = FileKind::kUnknown;
  // Follows "it is".
  std::string_view description = {};
};

// Judges by a few marks, so a file that is cut off or damaged keeps its kind.
Identity Identify(std::string_view bytes);

// Runs `read`. If that fails, and the bytes are of a known kind that is not among `readable`, the
// error says what they are.
void ReadOrIdentify(std::string_view bytes, std::initializer_list<FileKind> readable,
                    FunctionRef<void()> read);

}  // namespace doppio
