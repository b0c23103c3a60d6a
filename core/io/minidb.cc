#include "doppio/core/io/minidb.h"

#include <algorithm>
#include <cstring>
#include <ranges>
#include <set>

#include "doppio/core/io/file_kind.h"
#include "doppio/core/io/tensor_proto.h"
#include "doppio/proto/doppio.pb.h"
#include "doppio/utils/text.h"

namespace doppio {
namespace {

constexpr std::string_view kChunkMark = "#%";

struct RecordSizes {
  uint32_t key;
  uint32_t value;
};

// Caffe2 also saves strings, tensors that were never given a value, and other objects.
bool HoldsNumbers(const BlobProto& blob) {
  const TensorProto::DataType type = blob.tensor().data_type();
  return blob.has_tensor() && type != TensorProto::UNDEFINED && type != TensorProto::STRING &&
         type <= TensorProto::DOUBLE;
}

}  // namespace

MiniDb::MiniDb(MappedFile file) : file_(std::move(file)) {
  ReadOrIdentify(file_.bytes, {FileKind::kMiniDb}, [&] { Index(); });
}

void MiniDb::Index() {
  for (std::string_view rest = file_.bytes; !rest.empty();) {
    RecordSizes sizes = {};
    std::memcpy(&sizes, rest.data(), std::min(sizeof(sizes), rest.size()));
    const uint64_t total = sizeof(sizes) + uint64_t{sizes.key} + sizes.value;
    DOPPIO_ENFORCE(sizes.key > 0 && sizes.value > 0 && total <= rest.size(),
                   "it is cut off, or not a minidb");
    const std::string_view key = rest.substr(sizeof(sizes), sizes.key);
    records_[std::string(key.substr(0, key.find(kChunkMark)))].push_back(
        rest.substr(sizeof(sizes) + sizes.key, sizes.value));
    rest.remove_prefix(total);
  }
}

std::vector<std::string> MiniDb::names() const {
  const auto names = std::views::keys(records_);
  return {names.begin(), names.end()};
}

Tensor MiniDb::Read(const std::string& name) const {
  DOPPIO_ENFORCE(Has(name), "it has no blob {}{}", Quote(name), Suggestion(name, names()));
  const std::vector<std::string_view>& records = records_.at(name);
  int64_t stored = 0;
  for (const std::string_view record : records) stored += record.size();
  Tensor whole;
  AboutFile(name, [&] {
    std::set<std::pair<int64_t, int64_t>> ranges;
    for (const std::string_view record : records) {
      BlobProto blob;
      DOPPIO_ENFORCE(blob.ParsePartialFromString(record) && blob.has_type(), "a record is damaged");
      if (!HoldsNumbers(blob)) return void(whole = {});
      const TensorChunk chunk = ChunkFromProto(blob.tensor());
      const TensorType type = {chunk.values.dtype(), chunk.shape};
      // Each element takes a byte at least, so a false shape cannot ask for much memory.
      DOPPIO_ENFORCE(Product(type.shape) <= stored, "chunks of it are missing");
      if (!whole.defined()) whole = Tensor(type.dtype, type.shape);
      DOPPIO_ENFORCE(whole.type() == type, "one chunk is of {}, another of {}", whole.type(), type);
      const int64_t end = chunk.begin + chunk.values.numel();
      DOPPIO_ENFORCE(ranges.emplace(chunk.begin, end).second, "a chunk comes twice");
      whole.View({whole.numel()}).Slice(0, chunk.begin, end).CopyFrom(chunk.values);
    }
    int64_t covered = 0;
    for (const auto& [begin, end] : ranges) covered = begin == covered ? end : -1;
    DOPPIO_ENFORCE(covered == whole.numel(), "chunks of it are missing or overlap");
  });
  return whole;
}

std::string MiniDb::ReadString(const std::string& name) const {
  BlobProto blob;
  DOPPIO_ENFORCE(Has(name) && records_.at(name).size() == 1 &&
                     blob.ParsePartialFromString(records_.at(name)[0]) && blob.has_content(),
                 "it has no string {}", Quote(name));
  return blob.content();
}

NamedTensors MiniDb::ReadAll() const {
  NamedTensors tensors;
  for (const auto& [name, records] : records_) {
    if (Tensor tensor = Read(name); tensor.defined()) tensors.emplace_back(name, std::move(tensor));
  }
  return tensors;
}

bool IsMiniDb(const MappedFile& file) try {
  const MiniDb db(file);
  // The first will do, since all the records' sizes add up.
  if (!db.names().empty()) db.Read(db.names().front());
  return true;
} catch (const Error&) {
  return false;
}

void WriteMiniDb(AtomicFile& file, const NamedTensors& tensors, int64_t chunk_size) {
  constexpr int64_t kLargestChunk = 200'000'000;  // at up to 10 bytes each, in a record of 2 GiB
  DOPPIO_ENFORCE(chunk_size > 0 || chunk_size == -1,
                 "the chunk size is {}, and must be positive or -1", chunk_size);
  if (chunk_size < 0 || chunk_size > kLargestChunk) chunk_size = kLargestChunk;
  std::set<std::string> written;
  std::string pending;
  for (const auto& [name, tensor] : tensors) {
    DOPPIO_ENFORCE(!name.contains(kChunkMark),
                   "a minidb cannot hold the name {}, which has \"#%\" in it", Quote(name));
    DOPPIO_ENFORCE(written.insert(name).second, "{} would be saved twice", Quote(name));
    const Tensor flat = tensor.Contiguous().View({tensor.numel()});
    for (int64_t begin = 0; begin == 0 || begin < flat.numel(); begin += chunk_size) {
      BlobProto blob;
      blob.set_name(name);
      blob.set_type("Tensor");
      const Tensor values = flat.Slice(0, begin, std::min(begin + chunk_size, flat.numel()));
      ChunkToProto({tensor.shape(), begin, values.To(Device::Cpu())}, *blob.mutable_tensor());
      const std::string key = Format("{}{}{}", name, kChunkMark, begin / chunk_size);
      const RecordSizes sizes = {static_cast<uint32_t>(key.size()),
                                 static_cast<uint32_t>(blob.ByteSizeLong())};
      pending.append(reinterpret_cast<const char*>(&sizes), sizeof(sizes)).append(key);
      DOPPIO_ENFORCE(blob.AppendToString(&pending), "{} does not fit in a record", Quote(name));
      if (pending.size() >= 1 << 20) file.Write(std::exchange(pending, {}));
    }
  }
  file.Write(pending);
}

}  // namespace doppio
