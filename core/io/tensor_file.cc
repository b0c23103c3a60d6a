#include "doppio/core/io/tensor_file.h"

#include <unistd.h>

#include <cctype>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <ranges>

#include "doppio/core/io/checkpoint.h"
#include "doppio/core/io/file_kind.h"
#include "doppio/core/io/minidb.h"
#include "doppio/core/io/npy.h"
#include "doppio/core/io/npz.h"
#include "doppio/core/io/safetensors.h"
#include "doppio/core/io/tensor_proto.h"

namespace doppio {
namespace {

namespace fs = std::filesystem;
using enum FileKind;

std::string FileNameFor(const std::string& blob) {
  std::string name;
  for (const unsigned char c : blob) {
    const bool plain =
        (c < 128 && std::isalnum(c)) || c == '_' || c == '-' || (c == '.' && !name.empty());
    name += plain ? std::string(1, c) : Format("%{:02X}", c);
  }
  return name + ".npy";
}

// What the bytes say, and failing that the name, so that a damaged file gets its own format's
// error.
NamedTensors ReadNamed(const std::string& path, const MappedFile& file) {
  DOPPIO_ENFORCE(!file.bytes.empty(), "it is empty");
  if (IsSafetensors(file.bytes)) return ReadSafetensorsOrParts(path, file);
  if (file.bytes.starts_with("PK") || path.ends_with(".npz")) return ReadNpz(path);
  return path.ends_with(".safetensors") ? ReadSafetensors(file) : MiniDb(file).ReadAll();
}

Tensor ReadUnnamed(const std::string& path, std::string_view bytes) {
  if (!bytes.starts_with(kNpyMagic) && !path.ends_with(".npy")) return ParseBlobProto(bytes);
  return ReadNpy(bytes.size(), [&](char* to, int64_t count) {
    std::memcpy(to, bytes.data(), count);
    bytes.remove_prefix(count);
  });
}

}  // namespace

NamedTensors ReadTensors(const std::string& path) {
  NamedTensors tensors;
  AboutFile(path, [&] {
    const MappedFile file(path);
    ReadOrIdentify(file.bytes, {kZip, kSafetensors, kMiniDb},
                   [&] { tensors = ReadNamed(path, file); });
  });
  return tensors;
}

Tensor ReadTensor(const std::string& path) {
  Tensor tensor;
  AboutFile(path, [&] {
    const MappedFile file(path);
    ReadOrIdentify(file.bytes, {kNpy}, [&] { tensor = ReadUnnamed(path, file.bytes); });
  });
  return tensor;
}

bool IsTensorFileName(const std::string& path) {
  return path.ends_with(".npz") || path.ends_with(".safetensors") || path.ends_with(".minidb") ||
         path.ends_with(".npy");
}

void RequireWritableFormat(const std::string& path, size_t count) {
  AboutFile(path, [&] {
    DOPPIO_ENFORCE(IsTensorFileName(path),
                   "its extension must be .npz, .safetensors, .minidb or .npy");
    DOPPIO_ENFORCE(count == 1 || !path.ends_with(".npy"),
                   "an .npy file holds one tensor, not {}; use .npz", count);
  });
}

void RequireWritableFolder(const std::string& folder, const std::vector<std::string>& blobs) {
  AboutFile(folder, [&] {
    fs::path existing = fs::absolute(folder);
    while (!fs::exists(existing)) existing = existing.parent_path();
    DOPPIO_ENFORCE(access((existing / ".").c_str(), W_OK) == 0, "cannot write to the folder: {}",
                   std::strerror(errno));
    for (const std::string& blob : blobs) {
      const std::string name = FileNameFor(blob);
      AboutFile(name, [&] {
        DOPPIO_ENFORCE(name.size() <= 255, "the name is too long for a file");
        // Through a link, a blob's name would decide on a file outside the folder.
        const fs::file_status status = fs::symlink_status(fs::path(folder) / name);
        DOPPIO_ENFORCE(!fs::exists(status) || fs::is_regular_file(status), "it exists and is {}",
                       fs::is_symlink(status) ? "a link" : "not a file");
      });
    }
  });
}

void WriteTensors(const std::string& path, const NamedTensors& tensors) {
  TensorWriter writer;
  writer.AddFile(path, tensors);
  writer.Commit();
}

void WriteTensorsToFolder(const std::string& folder, const NamedTensors& tensors) {
  TensorWriter writer;
  writer.AddFolder(folder, tensors);
  writer.Commit();
}

void TensorWriter::AddFile(const std::string& path, const NamedTensors& tensors) {
  RequireWritableFormat(path, tensors.size());
  decltype(files_) written;  // joins the others once it is whole
  AboutFile(path, [&] {
    AtomicFile& file = written.emplace_back(path, path).second;
    if (path.ends_with(".npz")) {
      WriteNpz(file.temporary_path(), tensors);
    } else if (path.ends_with(".safetensors")) {
      WriteSafetensors(file, tensors);
    } else if (path.ends_with(".minidb")) {
      WriteMiniDb(file, tensors);
    } else {
      const NpyImage image(tensors[0].second);
      file.Write(image.header);
      file.Write(image.data());
    }
    file.Sync();
  });
  files_.splice(files_.end(), written);
}

void TensorWriter::AddFolder(const std::string& folder, const NamedTensors& tensors) {
  const auto blobs = std::views::keys(tensors);
  RequireWritableFolder(folder, {blobs.begin(), blobs.end()});
  AboutFile(folder, [&] { fs::create_directories(folder); });
  for (const auto& named : tensors) AddFile(fs::path(folder) / FileNameFor(named.first), {named});
}

void TensorWriter::Commit() {
  for (auto& file : files_) AboutFile(file.first, [&] { file.second.Commit(); });
}

}  // namespace doppio
