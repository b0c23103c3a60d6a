#include "doppio/tests/fuzz/targets.h"

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "doppio/core/io/minidb.h"
#include "doppio/core/io/safetensors.h"
#include "doppio/core/io/tensor_proto.h"

#include "doppio/tests/robustness/files.h"
#include "doppio/tests/robustness/mutations.h"
#include "doppio/tests/support/fresh_memory.h"

namespace doppio::test {
namespace {

using Seeds = std::vector<std::string>;

// One of each type that Caffe2 has, of several ranks.
NamedTensors Samples() {
  using enum DataType;
  Random random(1);
  NamedTensors tensors;
  for (const DataType dtype :
       {kBool, kUInt8, kInt8, kUInt16, kInt16, kInt32, kInt64, kFloat16, kFloat, kDouble}) {
    const Dims shape = random.Shape(tensors.size() % 4, dtype == kInt8 ? 0 : 1, 3);
    tensors.emplace_back(ToString(dtype), random.Uniform(dtype, shape, 0, 9));
  }
  return tensors;
}

// A file for each sample, and with `together` the one before it.
template <class Write>
Seeds Files(const char* extension, bool together, const Write& write) {
  const std::string path = FuzzFolder() + "/seed" + extension;
  const NamedTensors samples = Samples();
  Seeds seeds;
  for (auto last = samples.begin(); last != samples.end(); ++last) {
    write(path, {last - (together && last != samples.begin()), last + 1});
    seeds.emplace_back(MappedFile(path).bytes);
  }
  return seeds;
}

Seeds NpySeeds() {
  Seeds seeds = Files(".npy", false, WriteTensors);
  for (size_t i = 0; i < seeds.size(); i += 3) {
    seeds[i].replace(seeds[i].find("False"), 5, "True ");
    seeds[i][seeds[i].find_first_of("<|")] = '>';
  }
  return seeds;
}

Seeds NpzSeeds() {
  Seeds seeds = Files(".npz", true, WriteTensors);
  for (const std::string& npy : NpySeeds()) seeds.push_back(Deflated({{"x.npy", npy}}));
  return seeds;
}

Seeds SafetensorsSeeds() {
  return Files(".safetensors", true, [](const std::string& path, const NamedTensors& tensors) {
    AtomicFile file(path);
    WriteSafetensors(file, tensors, {{"key", "value"}});
    file.Commit();
  });
}

Seeds MiniDbSeeds() {
  return Files(".minidb", true, [](const std::string& path, const NamedTensors& tensors) {
    AtomicFile file(path);
    WriteMiniDb(file, tensors, /*chunk_size=*/4);
    file.Commit();
  });
}

Seeds TensorProtoSeeds() {
  Seeds seeds;
  for (const auto& [name, tensor] : Samples()) {
    BlobProto blob;
    TensorProto& proto = *blob.mutable_tensor();
    ChunkToProto({tensor.shape(), 0, tensor.View({tensor.numel()})}, proto);
    seeds.push_back(blob.SerializeAsString());
    proto.clear_segment();
    if (proto.int32_data_size() > 0) proto.set_byte_data(tensor.raw_data(), tensor.nbytes());
    seeds.push_back(blob.SerializeAsString());
  }
  return seeds;
}

std::string Stored(const char* name, std::string_view bytes) {
  std::string path = FuzzFolder() + "/" + name;
  std::filesystem::remove(path);  // some file systems sync a file that is truncated and rewritten
  std::ofstream(path) << bytes;
  return path;
}

// Reads every element, so that the sanitizers see it.
std::string Visit(const Tensor& tensor) {
  std::ignore = tensor.To(DataType::kUInt8).To(DataType::kBool);
  return ToString(tensor.dtype());
}

std::string VisitAll(const NamedTensors& tensors) {
  std::string last;
  for (const auto& [name, tensor] : tensors) last = Visit(tensor);
  return last;
}

}  // namespace

const std::string& FuzzFolder() {
  static const struct Folder {
    Folder() { DOPPIO_ENFORCE(mkdtemp(path.data()), "cannot make {}", path); }
    ~Folder() {
      std::error_code ignored;
      std::filesystem::remove_all(path, ignored);
    }

    std::string path = testing::TempDir() + "doppio-fuzz-XXXXXX";
  } folder;
  return folder.path;
}

const std::vector<FuzzTarget>& FuzzTargets() {
  using Bytes = std::string_view;
  static const std::vector<FuzzTarget> targets = {
      {"npy", NpySeeds, [](Bytes bytes) { return Visit(ReadTensor(Stored("x.npy", bytes))); }},
      {"npz", NpzSeeds, [](Bytes bytes) { return VisitAll(ReadTensors(Stored("x.npz", bytes))); }},
      {"safetensors", SafetensorsSeeds,
       [](Bytes bytes) { return VisitAll(ReadTensors(Stored("x.safetensors", bytes))); }},
      {"minidb", MiniDbSeeds,
       [](Bytes bytes) { return VisitAll(ReadTensors(Stored("x.minidb", bytes))); }},
      {"tensor_proto", TensorProtoSeeds, [](Bytes bytes) { return Visit(ParseBlobProto(bytes)); }},
      NetTarget(),
  };
  return targets;
}

FuzzOutcome RunFuzzTarget(const FuzzTarget& target, std::string_view bytes) {
  const ScopedMemoryLimit limit(2 << 20);
  // For a string that claims to be long, protobuf reserves up to 50 MB and touches none of it.
  FreshMemory::largest = 64 << 20;
  try {
    return {false, target.run(bytes)};
  } catch (const Error& error) {
    const std::string fault = FaultOfMessage(error.what(), bytes);
    if (!fault.empty()) throw std::logic_error(Format("{}: {}", fault, error.what()));
    return {true, error.what()};
  }
}

}  // namespace doppio::test
