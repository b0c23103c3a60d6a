#pragma once

#include <list>
#include <string>
#include <vector>

#include "doppio/core/tensor.h"
#include "doppio/utils/file.h"

// Tensors in files. Errors name the file. A write replaces the file whole, or not at all.
namespace doppio {

// From an .npz file (compressed or not), a safetensors file (mapped, not copied) or a minidb.
NamedTensors ReadTensors(const std::string& path);

// From an .npy file or a binary BlobProto.
Tensor ReadTensor(const std::string& path);

// Whether it ends in .npz, .safetensors, .minidb or .npy.
bool IsTensorFileName(const std::string& path);

// Fails unless WriteTensors can put `count` tensors in a file of that name.
void RequireWritableFormat(const std::string& path, size_t count);

// Fails unless WriteTensorsToFolder could write those blobs. Makes nothing.
void RequireWritableFolder(const std::string& folder, const std::vector<std::string>& blobs);

// To .npz, .safetensors or .minidb, or one tensor to .npy, as the extension says.
void WriteTensors(const std::string& path, const NamedTensors& tensors);

// One .npy file for each tensor. In its name, each byte other than a letter, a digit, `_`, `-` or
// an inner `.` becomes %XX, so no name leaves the folder or meets another.
void WriteTensorsToFolder(const std::string& folder, const NamedTensors& tensors);

// The same for several destinations. No file replaces its namesake until all are on the disk.
class TensorWriter {
 public:
  void AddFile(const std::string& path, const NamedTensors& tensors);
  void AddFolder(const std::string& folder, const NamedTensors& tensors);
  void Commit();

 private:
  std::list<std::pair<std::string, AtomicFile>> files_;
};

}  // namespace doppio
