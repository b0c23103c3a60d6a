#include "doppio/core/io/checkpoint.h"

#include <charconv>
#include <filesystem>
#include <random>

#include "doppio/utils/text.h"

namespace doppio {
namespace {

namespace fs = std::filesystem;

constexpr const char* kVersionKey = "doppio_checkpoint";
constexpr const char* kWhole = "1";
constexpr const char* kManifest = "2";
constexpr const char* kPartKey = "doppio_checkpoint_part";

int64_t Count(Metadata& metadata, const char* key) {
  const std::string& text = metadata[key];
  int64_t count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  DOPPIO_ENFORCE(error == std::errc() && end == text.data() + text.size() && count >= 0,
                 "its {} is damaged", key);
  return count;
}

bool IsManifest(const Metadata& metadata) {
  const auto version = metadata.find(kVersionKey);
  return version != metadata.end() && version->second == kManifest;
}

// A link to a manifest leads to its parts too.
fs::path Resolved(const std::string& path) { return fs::weakly_canonical(fs::absolute(path)); }

fs::path FolderBeside(const std::string& path, const std::string& folder) {
  DOPPIO_ENFORCE(folder.find_first_of(std::string_view("/\0", 2)) == folder.npos &&
                     !folder.empty() && folder != "." && folder != "..",
                 "its folder {} is not a plain name", Quote(folder));
  return Resolved(path).replace_filename(folder);
}

std::string PartName(int64_t iteration, int64_t part) {
  return Format("{}-rank{}.safetensors", iteration, part);
}

Metadata PartMetadata(int64_t iteration, int64_t part) {
  return {{kPartKey, std::to_string(part)}, {"iteration", std::to_string(iteration)}};
}

std::string FolderPrefix(const std::string& path) {
  return Resolved(path).filename().string() + ".parts-";
}

// The folder of the manifest at `path`, if there is one and it was saved under that name. The parts
// of a copied manifest are still its original's, and must stay.
std::string OwnFolder(const std::string& path) {
  Metadata metadata;
  try {
    ReadSafetensors(MappedFile(path), &metadata);
  } catch (const Error&) {
    return {};
  }
  const std::string& folder = metadata["folder"];
  return IsManifest(metadata) && folder.starts_with(FolderPrefix(path)) ? folder : "";
}

// Also takes what interrupted saves have left. What cannot be removed only takes up room.
void RemovePartsBut(const fs::path& folder, const std::set<std::string>& kept) {
  std::error_code ignored;
  if (fs::is_symlink(folder, ignored)) return;
  for (const auto& entry : fs::directory_iterator(folder, ignored)) {
    const std::string name = entry.path().filename();
    const bool is_part = name.contains("-rank") && name.ends_with(".safetensors");
    if ((is_part || name.ends_with(".part")) && !kept.contains(name))
      fs::remove(entry.path(), ignored);
  }
  if (kept.empty()) fs::remove(folder, ignored);
}

void Write(const std::string& path, const NamedTensors& tensors, const Metadata& metadata) {
  AtomicFile file(path);
  WriteSafetensors(file, tensors, metadata);
  file.Commit();
}

NamedTensors ReadParts(const std::string& path, Metadata& manifest) {
  const int64_t iteration = Count(manifest, "iteration"), parts = Count(manifest, "part_count");
  const fs::path folder = FolderBeside(path, manifest["folder"]);
  NamedTensors all;
  std::set<std::string> names;
  for (int64_t part = 0; part < parts; ++part) {
    const std::string name = PartName(iteration, part);
    AboutFile(folder.filename() / name, [&] {
      Metadata metadata;
      for (auto& named : ReadSafetensors(MappedFile(folder / name), &metadata)) {
        DOPPIO_ENFORCE(names.insert(named.first).second, "an earlier part has {} too",
                       Quote(named.first));
        all.push_back(std::move(named));
      }
      DOPPIO_ENFORCE(metadata == PartMetadata(iteration, part),
                     "it is not the part that its name says");
    });
  }
  return all;
}

}  // namespace

NamedTensors ReadSafetensorsOrParts(const std::string& path, const MappedFile& file,
                                    Metadata* metadata) {
  Metadata own;
  Metadata& found = metadata ? *metadata : own;
  NamedTensors tensors = ReadSafetensors(file, &found);
  if (IsManifest(found)) tensors = ReadParts(path, found);
  return tensors;
}

void SaveCheckpoint(const std::string& path, const Checkpoint& checkpoint) {
  AboutFile(path, [&] {
    const std::string folder = OwnFolder(path);
    Write(path, checkpoint.state,
          {{kVersionKey, kWhole}, {"iteration", std::to_string(checkpoint.iteration)}});
    if (!folder.empty()) RemovePartsBut(FolderBeside(path, folder), {});
  });
}

std::string PickPartsFolder(const std::string& path) {
  const std::string folder = OwnFolder(path);
  return folder.empty() ? Format("{}{:08x}", FolderPrefix(path), std::random_device()()) : folder;
}

void SaveCheckpointPart(const std::string& path, const std::string& folder, int part,
                        const Checkpoint& checkpoint) {
  const fs::path file = FolderBeside(path, folder) / PartName(checkpoint.iteration, part);
  AboutFile(file, [&] {
    std::error_code error;
    fs::create_directory(file.parent_path(), error);
    DOPPIO_ENFORCE(!error, "cannot make its folder: {}", error.message());
    Write(file, checkpoint.state, PartMetadata(checkpoint.iteration, part));
  });
}

void SaveCheckpointManifest(const std::string& path, const std::string& folder, int parts,
                            int64_t iteration) {
  AboutFile(path, [&] {
    Metadata manifest = {{kVersionKey, kManifest},
                         {"iteration", std::to_string(iteration)},
                         {"folder", folder},
                         {"part_count", std::to_string(parts)}};
    ReadParts(path, manifest);  // so that no good set is given up for a bad one
    Write(path, {}, manifest);
    std::set<std::string> kept;
    for (int part = 0; part < parts; ++part) kept.insert(PartName(iteration, part));
    RemovePartsBut(FolderBeside(path, folder), kept);
  });
}

Checkpoint LoadCheckpoint(const std::string& path, const NamedTensors& like,
                          const std::set<std::string>& others) {
  Checkpoint checkpoint;
  AboutFile(path, [&] {
    Metadata metadata;
    const NamedTensors tensors = ReadSafetensorsOrParts(path, MappedFile(path), &metadata);
    DOPPIO_ENFORCE(!metadata.contains(kPartKey),
                   "it is one part of a checkpoint; name the file beside its folder");
    DOPPIO_ENFORCE(metadata.contains(kVersionKey), "it holds tensors, but is not a checkpoint");
    DOPPIO_ENFORCE(metadata[kVersionKey] == kWhole || IsManifest(metadata),
                   "its version is {}; it needs a later Doppio", Quote(metadata[kVersionKey]));
    checkpoint.iteration = Count(metadata, "iteration");
    std::map<std::string, Tensor> saved(tensors.begin(), tensors.end());
    for (const auto& [name, tensor] : like) {
      const Tensor value = std::exchange(saved[name], {});
      DOPPIO_ENFORCE(value.defined(), "it lacks {}, so it is of another net or optimizer",
                     Quote(name));
      DOPPIO_ENFORCE(value.type() == tensor.type(), "{} is {} in it, but {} in the net",
                     Quote(name), value.type(), tensor.type());
      checkpoint.state.emplace_back(name, value);
    }
    // The next save would drop it.
    for (const auto& [name, left] : saved) {
      DOPPIO_ENFORCE(!left.defined() || others.contains(name),
                     "it also holds {}, so it is of another net or optimizer", Quote(name));
    }
  });
  return checkpoint;
}

}  // namespace doppio
