#include "doppio/core/io/safetensors.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <nlohmann/json.hpp>

#include "doppio/utils/text.h"

namespace doppio {
namespace {

using Json = nlohmann::json;

constexpr const char* kMetadata = "__metadata__";
constexpr uint64_t kLargestHeader = 100'000'000;  // the format's own limit

// In the order of DataType.
constexpr std::array<std::string_view, 13> kTypeNames = {
    "BOOL", "U8", "I8", "U16", "I16", "U32", "I32", "U64", "I64", "F16", "BF16", "F32", "F64"};

Dims Integers(const Json& list) {
  DOPPIO_ENFORCE(list.is_array() && std::ranges::all_of(list, &Json::is_number_unsigned),
                 "its shape and offsets must be lists of sizes");
  return Dims(list.get<std::vector<int64_t>>());
}

// The parser spends a hundred bytes on each bracket that is open. The format has three levels.
void RequireShallow(std::string_view json) {
  constexpr int kDeepest = 100;
  int depth = 0;
  bool quoted = false;
  for (size_t i = 0; i < json.size(); ++i) {
    const char c = json[i];
    i += c == '\\';
    quoted ^= c == '"';
    if (!quoted) depth += (c == '[' || c == '{') - (c == ']' || c == '}');
    DOPPIO_ENFORCE(depth <= kDeepest, "its header is nested more than {} deep", kDeepest);
  }
}

// `unclaimed` counts down the bytes of `data` that no entry has taken.
Tensor ReadEntry(const Json& entry, std::string_view data, const std::shared_ptr<void>& owner,
                 int64_t& unclaimed) {
  const std::string type_name = entry.at("dtype");
  const auto* found = std::ranges::find(kTypeNames, type_name);
  DOPPIO_ENFORCE(found != kTypeNames.end(), "its type {} is not supported",
                 Quote(type_name.substr(0, 40)));
  const auto dtype = static_cast<DataType>(found - kTypeNames.begin());
  const Dims shape = Integers(entry.at("shape")), offsets = Integers(entry.at("data_offsets"));
  const int64_t bytes = Product(shape) * SizeOf(dtype);
  DOPPIO_ENFORCE(offsets.size() == 2 && offsets[0] >= 0 && offsets[1] >= offsets[0] &&
                     offsets[1] - offsets[0] == bytes,
                 "{} {} does not fit the offsets {}", dtype, shape, offsets);
  DOPPIO_ENFORCE(offsets[1] <= std::ssize(data),
                 "the file is cut off: it ends {} bytes before this tensor does",
                 offsets[1] - std::ssize(data));
  unclaimed -= bytes;
  DOPPIO_ENFORCE(unclaimed >= 0, "the file is damaged: its tensors overlap");
  const char* first = data.data() + offsets[0];
  if (dtype == DataType::kBool) return Tensor::Borrow(first, DataType::kUInt8, shape).To(dtype);
  if (reinterpret_cast<uintptr_t>(first) % SizeOf(dtype) == 0)
    return Tensor::Borrow(first, dtype, shape, {}, owner);
  Tensor aligned(dtype, shape);
  std::memcpy(aligned.raw_mutable_data(), first, bytes);
  return aligned;
}

}  // namespace

bool IsSafetensors(std::string_view bytes) {
  return bytes.size() > 8 && bytes[7] == 0 && bytes[8] == '{' && bytes[4] == 0;
}

NamedTensors ReadSafetensors(const MappedFile& file, Metadata* metadata) try {
  DOPPIO_ENFORCE(IsSafetensors(file.bytes), "it is cut off, or not a safetensors file");
  uint64_t header_size = 0;
  std::memcpy(&header_size, file.bytes.data(), sizeof(header_size));
  const std::string_view rest = file.bytes.substr(sizeof(header_size));
  DOPPIO_ENFORCE(header_size <= std::min<uint64_t>(rest.size(), kLargestHeader),
                 "it is cut off inside its header");
  RequireShallow(rest.substr(0, header_size));
  const Json header = Json::parse(rest.substr(0, header_size));
  int64_t unclaimed = rest.size() - header_size;
  NamedTensors tensors;
  for (const auto& [name, entry] : header.items()) {
    if (name != kMetadata) {
      AboutFile(name, [&] {
        tensors.emplace_back(name,
                             ReadEntry(entry, rest.substr(header_size), file.owner, unclaimed));
      });
    } else if (metadata && !entry.is_null()) {
      entry.get_to(*metadata);
    }
  }
  return tensors;
} catch (const Json::exception& error) {
  Fail("its header is damaged: {}", Escape(std::string_view(error.what()).substr(0, 160)));
}

void WriteSafetensors(AtomicFile& file, const NamedTensors& tensors, const Metadata& metadata) {
  // The format has no padding, so only the widest first leaves every tensor aligned.
  NamedTensors ordered = tensors;
  std::ranges::stable_sort(ordered, std::greater(),
                           [](const auto& named) { return named.second.element_size(); });
  Json header = Json::object();
  if (!metadata.empty()) header[kMetadata] = metadata;
  int64_t offset = 0;
  for (const auto& [name, tensor] : ordered) {
    DOPPIO_ENFORCE(name != kMetadata && !header.contains(name), "the name {} is taken",
                   Quote(name));
    header[name] = {{"dtype", kTypeNames[static_cast<int>(tensor.dtype())]},
                    {"shape", std::vector(tensor.shape().begin(), tensor.shape().end())},
                    {"data_offsets", {offset, offset + tensor.nbytes()}}};
    offset += tensor.nbytes();
  }
  std::string text;
  try {
    text = header.dump();
  } catch (const Json::type_error&) {
    Fail("a name that is not UTF-8 cannot go into a safetensors file");
  }
  const uint64_t size = RoundUp(text.size() + 8, 64) - 8;
  text.resize(size, ' ');
  file.Write({reinterpret_cast<const char*>(&size), sizeof(size)});
  file.Write(text);
  for (const auto& [name, tensor] : ordered) {
    const Tensor dense = tensor.To(Device::Cpu()).Contiguous();
    file.Write({static_cast<const char*>(dense.raw_data()), static_cast<size_t>(dense.nbytes())});
  }
}

}  // namespace doppio
