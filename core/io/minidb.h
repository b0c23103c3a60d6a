#pragma once

#include <map>
#include <string>
#include <vector>

#include "doppio/core/io/tensor_file.h"
#include "doppio/utils/file.h"

// Caffe2's minidb: records of a key and a BlobProto, with large tensors cut into chunks.
namespace doppio {

inline constexpr int64_t kDefaultChunkSize = 1'000'000;

class MiniDb {
 public:
  // Indexes the records. Fails unless they fill the file exactly.
  explicit MiniDb(MappedFile file);

  // In name order.
  std::vector<std::string> names() const;
  bool Has(const std::string& name) const { return records_.contains(name); }
  // Undefined for a blob that is no tensor, such as a string. Fails if a chunk is missing.
  Tensor Read(const std::string& name) const;
  // The content of a blob that is no tensor.
  std::string ReadString(const std::string& name) const;
  // All that are tensors.
  NamedTensors ReadAll() const;

 private:
  void Index();

  MappedFile file_;
  std::map<std::string, std::vector<std::string_view>> records_;
};

// Whether the file is made of records that hold blobs.
bool IsMiniDb(const MappedFile& file);

// `chunk_size` counts elements; -1 asks for chunks as large as a record can hold.
void WriteMiniDb(AtomicFile& file, const NamedTensors& tensors,
                 int64_t chunk_size = kDefaultChunkSize);

}  // namespace doppio
